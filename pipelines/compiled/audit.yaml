# PIPELINE DEFINITION
# Name: labelmend-audit
# Description: Rank the images of a dataset by how likely their labels are wrong.
# Inputs:
#    cache: str [Default: '']
#    data: str
#    endpoint: str [Default: 'http://labelmend-minio:9000']
#    fail_above: float [Default: 1.0]
#    folds: int [Default: 4.0]
#    gpu_type: str [Default: 'nvidia.com/gpu']
#    gpus: int [Default: 0.0]
#    image: str [Default: 'labelmend:0.1.0']
#    kili_project: str [Default: '']
#    memory: str [Default: '8Gi']
#    node_selector: dict [Default: {}]
#    options: dict [Default: {}]
#    out: str [Default: '']
#    secret: str [Default: 'labelmend-s3']
#    shards: int [Default: 2.0]
#    tolerations: list [Default: []]
# Outputs:
#    Output: str
components:
  comp-condition-3:
    dag:
      tasks:
        push-kili:
          cachingOptions: {}
          componentRef:
            name: comp-push-kili
          inputs:
            parameters:
              base_image:
                runtimeValue:
                  constant: '{{$.inputs.parameters[''pipelinechannel--image'']}}'
              endpoint:
                componentInputParameter: pipelinechannel--endpoint
              kili_project:
                componentInputParameter: pipelinechannel--kili_project
              options:
                componentInputParameter: pipelinechannel--options
              pipelinechannel--image:
                componentInputParameter: pipelinechannel--image
              results:
                componentInputParameter: pipelinechannel--publish-results
          retryPolicy:
            backoffDuration: 10s
            backoffFactor: 2.0
            backoffMaxDuration: 2592000s
            maxRetryCount: 2
          taskInfo:
            name: Push to queue
    inputDefinitions:
      parameters:
        pipelinechannel--endpoint:
          parameterType: STRING
        pipelinechannel--image:
          parameterType: STRING
        pipelinechannel--kili_project:
          parameterType: STRING
        pipelinechannel--options:
          parameterType: STRUCT
        pipelinechannel--publish-results:
          parameterType: STRING
        pipelinechannel--secret:
          parameterType: STRING
  comp-count-to:
    executorLabel: exec-count-to
    inputDefinitions:
      parameters:
        count:
          parameterType: NUMBER_INTEGER
    outputDefinitions:
      parameters:
        Output:
          parameterType: LIST
  comp-count-to-2:
    executorLabel: exec-count-to-2
    inputDefinitions:
      parameters:
        count:
          parameterType: NUMBER_INTEGER
    outputDefinitions:
      parameters:
        Output:
          parameterType: LIST
  comp-embed:
    executorLabel: exec-embed
    inputDefinitions:
      artifacts:
        manifest:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
      parameters:
        shard:
          parameterType: NUMBER_INTEGER
    outputDefinitions:
      artifacts:
        receipt:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
  comp-for-loop-1:
    dag:
      outputs:
        artifacts:
          pipelinechannel--one-shard-Output:
            artifactSelectors:
            - outputArtifactKey: Output
              producerSubtask: one-shard
      tasks:
        one-shard:
          cachingOptions: {}
          componentRef:
            name: comp-one-shard
          inputs:
            artifacts:
              manifest:
                componentInputArtifact: pipelinechannel--ingest-manifest
            parameters:
              gpu_type:
                componentInputParameter: pipelinechannel--gpu_type
              gpus:
                componentInputParameter: pipelinechannel--ingest-Output
              image:
                componentInputParameter: pipelinechannel--image
              memory:
                componentInputParameter: pipelinechannel--memory
              node_selector:
                componentInputParameter: pipelinechannel--node_selector
              number:
                componentInputParameter: pipelinechannel--count-to-Output-loop-item
              secret:
                componentInputParameter: pipelinechannel--secret
              tolerations:
                componentInputParameter: pipelinechannel--tolerations
          taskInfo:
            name: Shard
    inputDefinitions:
      artifacts:
        pipelinechannel--ingest-manifest:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
      parameters:
        pipelinechannel--count-to-Output:
          parameterType: LIST
        pipelinechannel--count-to-Output-loop-item:
          parameterType: NUMBER_INTEGER
        pipelinechannel--gpu_type:
          parameterType: STRING
        pipelinechannel--image:
          parameterType: STRING
        pipelinechannel--ingest-Output:
          parameterType: STRING
        pipelinechannel--memory:
          parameterType: STRING
        pipelinechannel--node_selector:
          parameterType: STRUCT
        pipelinechannel--secret:
          parameterType: STRING
        pipelinechannel--tolerations:
          parameterType: LIST
    outputDefinitions:
      artifacts:
        pipelinechannel--one-shard-Output:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
          isArtifactList: true
  comp-for-loop-2:
    dag:
      outputs:
        artifacts:
          pipelinechannel--one-fold-Output:
            artifactSelectors:
            - outputArtifactKey: Output
              producerSubtask: one-fold
      tasks:
        one-fold:
          cachingOptions: {}
          componentRef:
            name: comp-one-fold
          inputs:
            artifacts:
              folds:
                componentInputArtifact: pipelinechannel--split-folds-folds
              manifest:
                componentInputArtifact: pipelinechannel--ingest-manifest
            parameters:
              gpu_type:
                componentInputParameter: pipelinechannel--gpu_type
              gpus:
                componentInputParameter: pipelinechannel--ingest-Output
              image:
                componentInputParameter: pipelinechannel--image
              memory:
                componentInputParameter: pipelinechannel--memory
              node_selector:
                componentInputParameter: pipelinechannel--node_selector
              number:
                componentInputParameter: pipelinechannel--count-to-2-Output-loop-item
              secret:
                componentInputParameter: pipelinechannel--secret
              tolerations:
                componentInputParameter: pipelinechannel--tolerations
          taskInfo:
            name: Fold
    inputDefinitions:
      artifacts:
        pipelinechannel--ingest-manifest:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
        pipelinechannel--split-folds-folds:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
      parameters:
        pipelinechannel--count-to-2-Output:
          parameterType: LIST
        pipelinechannel--count-to-2-Output-loop-item:
          parameterType: NUMBER_INTEGER
        pipelinechannel--gpu_type:
          parameterType: STRING
        pipelinechannel--image:
          parameterType: STRING
        pipelinechannel--ingest-Output:
          parameterType: STRING
        pipelinechannel--memory:
          parameterType: STRING
        pipelinechannel--node_selector:
          parameterType: STRUCT
        pipelinechannel--secret:
          parameterType: STRING
        pipelinechannel--tolerations:
          parameterType: LIST
    outputDefinitions:
      artifacts:
        pipelinechannel--one-fold-Output:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
          isArtifactList: true
  comp-gate:
    executorLabel: exec-gate
    inputDefinitions:
      parameters:
        status:
          parameterType: STRING
  comp-ingest:
    executorLabel: exec-ingest
    inputDefinitions:
      parameters:
        cache:
          parameterType: STRING
        data:
          parameterType: STRING
        endpoint:
          parameterType: STRING
        fail_above:
          parameterType: NUMBER_DOUBLE
        folds:
          parameterType: NUMBER_INTEGER
        gpu_type:
          parameterType: STRING
        gpus:
          parameterType: NUMBER_INTEGER
        image:
          parameterType: STRING
        kili_project:
          parameterType: STRING
        memory:
          parameterType: STRING
        node_selector:
          parameterType: STRUCT
        options:
          parameterType: STRUCT
        out:
          parameterType: STRING
        secret:
          parameterType: STRING
        shards:
          parameterType: NUMBER_INTEGER
        tolerations:
          parameterType: LIST
        verb:
          parameterType: STRING
    outputDefinitions:
      artifacts:
        manifest:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
      parameters:
        Output:
          parameterType: STRING
  comp-merge-rankings:
    executorLabel: exec-merge-rankings
    inputDefinitions:
      artifacts:
        manifest:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
        scores:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
          isArtifactList: true
    outputDefinitions:
      artifacts:
        result:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
  comp-one-fold:
    dag:
      outputs:
        artifacts:
          Output:
            artifactSelectors:
            - outputArtifactKey: scores
              producerSubtask: score-fold
      tasks:
        predict:
          cachingOptions: {}
          componentRef:
            name: comp-predict
          dependentTasks:
          - train-fold
          inputs:
            artifacts:
              folds:
                componentInputArtifact: folds
              manifest:
                componentInputArtifact: manifest
              model:
                taskOutputArtifact:
                  outputArtifactKey: model
                  producerTask: train-fold
            parameters:
              accelerator_count:
                runtimeValue:
                  constant: '{{$.inputs.parameters[''pipelinechannel--gpus'']}}'
              accelerator_type:
                runtimeValue:
                  constant: '{{$.inputs.parameters[''pipelinechannel--gpu_type'']}}'
              base_image:
                runtimeValue:
                  constant: '{{$.inputs.parameters[''pipelinechannel--image'']}}'
              fold:
                componentInputParameter: number
              memory_limit:
                runtimeValue:
                  constant: '{{$.inputs.parameters[''pipelinechannel--memory'']}}'
              memory_request:
                runtimeValue:
                  constant: '{{$.inputs.parameters[''pipelinechannel--memory'']}}'
              pipelinechannel--gpu_type:
                componentInputParameter: gpu_type
              pipelinechannel--gpus:
                componentInputParameter: gpus
              pipelinechannel--image:
                componentInputParameter: image
              pipelinechannel--memory:
                componentInputParameter: memory
          retryPolicy:
            backoffDuration: 10s
            backoffFactor: 2.0
            backoffMaxDuration: 2592000s
            maxRetryCount: 2
          taskInfo:
            name: Predict
        score-fold:
          cachingOptions: {}
          componentRef:
            name: comp-score-fold
          dependentTasks:
          - predict
          inputs:
            artifacts:
              manifest:
                componentInputArtifact: manifest
              predictions:
                taskOutputArtifact:
                  outputArtifactKey: predictions
                  producerTask: predict
            parameters:
              base_image:
                runtimeValue:
                  constant: '{{$.inputs.parameters[''pipelinechannel--image'']}}'
              fold:
                componentInputParameter: number
              memory_limit:
                runtimeValue:
                  constant: '{{$.inputs.parameters[''pipelinechannel--memory'']}}'
              pipelinechannel--image:
                componentInputParameter: image
              pipelinechannel--memory:
                componentInputParameter: memory
          retryPolicy:
            backoffDuration: 10s
            backoffFactor: 2.0
            backoffMaxDuration: 2592000s
            maxRetryCount: 2
          taskInfo:
            name: Score
        train-fold:
          cachingOptions: {}
          componentRef:
            name: comp-train-fold
          inputs:
            artifacts:
              folds:
                componentInputArtifact: folds
              manifest:
                componentInputArtifact: manifest
            parameters:
              accelerator_count:
                runtimeValue:
                  constant: '{{$.inputs.parameters[''pipelinechannel--gpus'']}}'
              accelerator_type:
                runtimeValue:
                  constant: '{{$.inputs.parameters[''pipelinechannel--gpu_type'']}}'
              base_image:
                runtimeValue:
                  constant: '{{$.inputs.parameters[''pipelinechannel--image'']}}'
              fold:
                componentInputParameter: number
              memory_limit:
                runtimeValue:
                  constant: '{{$.inputs.parameters[''pipelinechannel--memory'']}}'
              memory_request:
                runtimeValue:
                  constant: '{{$.inputs.parameters[''pipelinechannel--memory'']}}'
              pipelinechannel--gpu_type:
                componentInputParameter: gpu_type
              pipelinechannel--gpus:
                componentInputParameter: gpus
              pipelinechannel--image:
                componentInputParameter: image
              pipelinechannel--memory:
                componentInputParameter: memory
          retryPolicy:
            backoffDuration: 10s
            backoffFactor: 2.0
            backoffMaxDuration: 2592000s
            maxRetryCount: 2
          taskInfo:
            name: Train fold
    inputDefinitions:
      artifacts:
        folds:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
        manifest:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
      parameters:
        gpu_type:
          parameterType: STRING
        gpus:
          parameterType: STRING
        image:
          parameterType: STRING
        memory:
          parameterType: STRING
        node_selector:
          parameterType: STRUCT
        number:
          parameterType: NUMBER_INTEGER
        secret:
          parameterType: STRING
        tolerations:
          parameterType: LIST
    outputDefinitions:
      artifacts:
        Output:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
  comp-one-shard:
    dag:
      outputs:
        artifacts:
          Output:
            artifactSelectors:
            - outputArtifactKey: receipt
              producerSubtask: embed
      tasks:
        embed:
          cachingOptions: {}
          componentRef:
            name: comp-embed
          inputs:
            artifacts:
              manifest:
                componentInputArtifact: manifest
            parameters:
              accelerator_count:
                runtimeValue:
                  constant: '{{$.inputs.parameters[''pipelinechannel--gpus'']}}'
              accelerator_type:
                runtimeValue:
                  constant: '{{$.inputs.parameters[''pipelinechannel--gpu_type'']}}'
              base_image:
                runtimeValue:
                  constant: '{{$.inputs.parameters[''pipelinechannel--image'']}}'
              memory_limit:
                runtimeValue:
                  constant: '{{$.inputs.parameters[''pipelinechannel--memory'']}}'
              memory_request:
                runtimeValue:
                  constant: '{{$.inputs.parameters[''pipelinechannel--memory'']}}'
              pipelinechannel--gpu_type:
                componentInputParameter: gpu_type
              pipelinechannel--gpus:
                componentInputParameter: gpus
              pipelinechannel--image:
                componentInputParameter: image
              pipelinechannel--memory:
                componentInputParameter: memory
              shard:
                componentInputParameter: number
          retryPolicy:
            backoffDuration: 10s
            backoffFactor: 2.0
            backoffMaxDuration: 2592000s
            maxRetryCount: 2
          taskInfo:
            name: Embed
    inputDefinitions:
      artifacts:
        manifest:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
      parameters:
        gpu_type:
          parameterType: STRING
        gpus:
          parameterType: STRING
        image:
          parameterType: STRING
        memory:
          parameterType: STRING
        node_selector:
          parameterType: STRUCT
        number:
          parameterType: NUMBER_INTEGER
        secret:
          parameterType: STRING
        tolerations:
          parameterType: LIST
    outputDefinitions:
      artifacts:
        Output:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
  comp-predict:
    executorLabel: exec-predict
    inputDefinitions:
      artifacts:
        folds:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
        manifest:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
        model:
          artifactType:
            schemaTitle: system.Model
            schemaVersion: 0.0.1
      parameters:
        fold:
          parameterType: NUMBER_INTEGER
    outputDefinitions:
      artifacts:
        predictions:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
  comp-publish:
    executorLabel: exec-publish
    inputDefinitions:
      artifacts:
        folds:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
        manifest:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
        result:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
    outputDefinitions:
      artifacts:
        metrics:
          artifactType:
            schemaTitle: system.Metrics
            schemaVersion: 0.0.1
        noise:
          artifactType:
            schemaTitle: system.ClassificationMetrics
            schemaVersion: 0.0.1
        report:
          artifactType:
            schemaTitle: system.HTML
            schemaVersion: 0.0.1
        summary:
          artifactType:
            schemaTitle: system.Markdown
            schemaVersion: 0.0.1
      parameters:
        gate:
          parameterType: STRING
        results:
          parameterType: STRING
  comp-push-kili:
    executorLabel: exec-push-kili
    inputDefinitions:
      parameters:
        endpoint:
          parameterType: STRING
        kili_project:
          parameterType: STRING
        options:
          parameterType: STRUCT
        results:
          parameterType: STRING
  comp-score-fold:
    executorLabel: exec-score-fold
    inputDefinitions:
      artifacts:
        manifest:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
        predictions:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
      parameters:
        fold:
          parameterType: NUMBER_INTEGER
    outputDefinitions:
      artifacts:
        scores:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
  comp-split-folds:
    executorLabel: exec-split-folds
    inputDefinitions:
      artifacts:
        manifest:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
        receipts:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
          isArtifactList: true
    outputDefinitions:
      artifacts:
        folds:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
  comp-train-fold:
    executorLabel: exec-train-fold
    inputDefinitions:
      artifacts:
        folds:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
        manifest:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
      parameters:
        fold:
          parameterType: NUMBER_INTEGER
    outputDefinitions:
      artifacts:
        model:
          artifactType:
            schemaTitle: system.Model
            schemaVersion: 0.0.1
deploymentSpec:
  executors:
    exec-count-to:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - count_to
        command:
        - sh
        - -ec
        - 'program_path=$(mktemp -d)


          printf "%s" "$0" > "$program_path/ephemeral_component.py"

          _KFP_RUNTIME=true python3 -m kfp.dsl.executor_main                         --component_module_path                         "$program_path/ephemeral_component.py"                         "$@"

          '
        - "\nimport kfp\nfrom kfp import dsl\nfrom kfp.dsl import *\nfrom typing import\
          \ *\n\ndef count_to(count: int) -> list[int]:\n    \"\"\"Return the items\
          \ of a loop.\n\n    It is a separate task because KFP's local runner cannot\
          \ loop over one output among several.\n    \"\"\"\n    return list(range(count))\n\
          \n"
        image: '{{$.inputs.parameters[''pipelinechannel--image'']}}'
        resources:
          cpuRequest: 0.25
          memoryRequest: 1.073741824
          resourceCpuRequest: 250m
          resourceMemoryLimit: '{{$.inputs.parameters[''pipelinechannel--memory'']}}'
          resourceMemoryRequest: 1Gi
    exec-count-to-2:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - count_to
        command:
        - sh
        - -ec
        - 'program_path=$(mktemp -d)


          printf "%s" "$0" > "$program_path/ephemeral_component.py"

          _KFP_RUNTIME=true python3 -m kfp.dsl.executor_main                         --component_module_path                         "$program_path/ephemeral_component.py"                         "$@"

          '
        - "\nimport kfp\nfrom kfp import dsl\nfrom kfp.dsl import *\nfrom typing import\
          \ *\n\ndef count_to(count: int) -> list[int]:\n    \"\"\"Return the items\
          \ of a loop.\n\n    It is a separate task because KFP's local runner cannot\
          \ loop over one output among several.\n    \"\"\"\n    return list(range(count))\n\
          \n"
        image: '{{$.inputs.parameters[''pipelinechannel--image'']}}'
        resources:
          cpuRequest: 0.25
          memoryRequest: 1.073741824
          resourceCpuRequest: 250m
          resourceMemoryLimit: '{{$.inputs.parameters[''pipelinechannel--memory'']}}'
          resourceMemoryRequest: 1Gi
    exec-embed:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - embed
        command:
        - sh
        - -ec
        - 'program_path=$(mktemp -d)


          printf "%s" "$0" > "$program_path/ephemeral_component.py"

          _KFP_RUNTIME=true python3 -m kfp.dsl.executor_main                         --component_module_path                         "$program_path/ephemeral_component.py"                         "$@"

          '
        - "\nimport kfp\nfrom kfp import dsl\nfrom kfp.dsl import *\nfrom typing import\
          \ *\n\ndef embed(manifest: Input[Artifact], shard: int, receipt: Output[Artifact])\
          \ -> None:\n    \"\"\"Store the backbone's features of the images in one\
          \ shard.\"\"\"\n    from pathlib import Path\n\n    from labelmend import\
          \ steps\n\n    steps.embed(Path(manifest.path), int(shard), Path(receipt.path))\n\
          \n"
        image: '{{$.inputs.parameters[''pipelinechannel--image'']}}'
        resources:
          accelerator:
            resourceCount: '{{$.inputs.parameters[''pipelinechannel--gpus'']}}'
            resourceType: '{{$.inputs.parameters[''pipelinechannel--gpu_type'']}}'
          cpuRequest: 1.0
          resourceCpuRequest: '1'
          resourceMemoryLimit: '{{$.inputs.parameters[''pipelinechannel--memory'']}}'
          resourceMemoryRequest: '{{$.inputs.parameters[''pipelinechannel--memory'']}}'
    exec-gate:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - gate
        command:
        - sh
        - -ec
        - 'program_path=$(mktemp -d)


          printf "%s" "$0" > "$program_path/ephemeral_component.py"

          _KFP_RUNTIME=true python3 -m kfp.dsl.executor_main                         --component_module_path                         "$program_path/ephemeral_component.py"                         "$@"

          '
        - "\nimport kfp\nfrom kfp import dsl\nfrom kfp.dsl import *\nfrom typing import\
          \ *\n\ndef gate(status: str) -> None:\n    \"\"\"Fail the run unless it\
          \ has passed its gate.\n\n    It is a separate task because KFP keeps no\
          \ artifact of a task that fails.\n    \"\"\"\n    if status != \"passed\"\
          :\n        raise SystemExit(f\"labelmend: {status}\")\n\n"
        image: '{{$.inputs.parameters[''pipelinechannel--image'']}}'
        resources:
          cpuRequest: 0.25
          memoryRequest: 0.268435456
          resourceCpuRequest: 250m
          resourceMemoryRequest: 256Mi
    exec-ingest:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - ingest
        command:
        - sh
        - -ec
        - 'program_path=$(mktemp -d)


          printf "%s" "$0" > "$program_path/ephemeral_component.py"

          _KFP_RUNTIME=true python3 -m kfp.dsl.executor_main                         --component_module_path                         "$program_path/ephemeral_component.py"                         "$@"

          '
        - "\nimport kfp\nfrom kfp import dsl\nfrom kfp.dsl import *\nfrom typing import\
          \ *\n\ndef ingest(\n    verb: str,\n    data: str,\n    out: str,\n    fail_above:\
          \ float,\n    folds: int,\n    options: dict,\n    cache: str,\n    kili_project:\
          \ str,\n    image: str,\n    gpus: int,\n    gpu_type: str,\n    node_selector:\
          \ dict,\n    tolerations: list,\n    memory: str,\n    shards: int,\n  \
          \  endpoint: str,\n    secret: str,\n    manifest: Output[Artifact],\n)\
          \ -> str:\n    \"\"\"Check the parameters and read the dataset. Return the\
          \ number of GPUs as text.\"\"\"\n    arguments = dict(locals())\n    from\
          \ labelmend import steps\n    from labelmend.cluster.in_pod import run_first_step\n\
          \n    return run_first_step(steps.ingest, arguments.pop(\"manifest\").path,\
          \ **arguments)\n\n"
        image: '{{$.inputs.parameters[''pipelinechannel--image'']}}'
        resources:
          cpuRequest: 0.25
          memoryRequest: 1.073741824
          resourceCpuRequest: 250m
          resourceMemoryRequest: 1Gi
    exec-merge-rankings:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - merge_rankings
        command:
        - sh
        - -ec
        - 'program_path=$(mktemp -d)


          printf "%s" "$0" > "$program_path/ephemeral_component.py"

          _KFP_RUNTIME=true python3 -m kfp.dsl.executor_main                         --component_module_path                         "$program_path/ephemeral_component.py"                         "$@"

          '
        - "\nimport kfp\nfrom kfp import dsl\nfrom kfp.dsl import *\nfrom typing import\
          \ *\n\ndef merge_rankings(\n    manifest: Input[Artifact],\n    scores:\
          \ Input[list[Artifact]],\n    result: Output[Artifact],\n) -> None:\n  \
          \  \"\"\"Merge the scores of all folds into one ranking.\"\"\"\n    from\
          \ pathlib import Path\n\n    from labelmend import steps\n\n    score_paths\
          \ = [Path(fold.path) for fold in scores]\n    steps.merge_rankings(Path(manifest.path),\
          \ score_paths, Path(result.path))\n\n"
        image: '{{$.inputs.parameters[''pipelinechannel--image'']}}'
        resources:
          cpuRequest: 0.25
          memoryRequest: 1.073741824
          resourceCpuRequest: 250m
          resourceMemoryLimit: '{{$.inputs.parameters[''pipelinechannel--memory'']}}'
          resourceMemoryRequest: 1Gi
    exec-predict:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - predict
        command:
        - sh
        - -ec
        - 'program_path=$(mktemp -d)


          printf "%s" "$0" > "$program_path/ephemeral_component.py"

          _KFP_RUNTIME=true python3 -m kfp.dsl.executor_main                         --component_module_path                         "$program_path/ephemeral_component.py"                         "$@"

          '
        - "\nimport kfp\nfrom kfp import dsl\nfrom kfp.dsl import *\nfrom typing import\
          \ *\n\ndef predict(\n    manifest: Input[Artifact],\n    folds: Input[Artifact],\n\
          \    fold: int,\n    model: Input[Model],\n    predictions: Output[Artifact],\n\
          ) -> None:\n    \"\"\"Run a fold's model on the images of that fold, which\
          \ it has not seen.\"\"\"\n    from pathlib import Path\n\n    from labelmend\
          \ import steps\n\n    steps.predict(\n        Path(manifest.path), Path(folds.path),\
          \ int(fold), Path(model.path), Path(predictions.path)\n    )\n\n"
        image: '{{$.inputs.parameters[''pipelinechannel--image'']}}'
        resources:
          accelerator:
            resourceCount: '{{$.inputs.parameters[''pipelinechannel--gpus'']}}'
            resourceType: '{{$.inputs.parameters[''pipelinechannel--gpu_type'']}}'
          cpuRequest: 1.0
          resourceCpuRequest: '1'
          resourceMemoryLimit: '{{$.inputs.parameters[''pipelinechannel--memory'']}}'
          resourceMemoryRequest: '{{$.inputs.parameters[''pipelinechannel--memory'']}}'
    exec-publish:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - publish
        command:
        - sh
        - -ec
        - 'program_path=$(mktemp -d)


          printf "%s" "$0" > "$program_path/ephemeral_component.py"

          _KFP_RUNTIME=true python3 -m kfp.dsl.executor_main                         --component_module_path                         "$program_path/ephemeral_component.py"                         "$@"

          '
        - "\nimport kfp\nfrom kfp import dsl\nfrom kfp.dsl import *\nfrom typing import\
          \ *\n\ndef publish(\n    manifest: Input[Artifact],\n    folds: Input[Artifact],\n\
          \    result: Input[Artifact],\n    report: Output[HTML],\n    summary: Output[Markdown],\n\
          \    metrics: Output[Metrics],\n    noise: Output[ClassificationMetrics],\n\
          ) -> NamedTuple(\"Published\", results=str, gate=str):\n    \"\"\"Write\
          \ the results. Return their address, and the status of the gate.\"\"\"\n\
          \    from pathlib import Path\n\n    from labelmend import steps\n    from\
          \ labelmend.cluster.in_pod import gate_status, show_noise, show_summary\n\
          \n    run_summary = steps.publish(*(Path(file.path) for file in (manifest,\
          \ folds, result, report)))\n    show_summary(run_summary, summary, metrics)\n\
          \    show_noise(run_summary.noise, noise)\n    return run_summary.settings.out,\
          \ gate_status(run_summary)\n\n"
        image: '{{$.inputs.parameters[''pipelinechannel--image'']}}'
        resources:
          cpuRequest: 0.25
          memoryRequest: 1.073741824
          resourceCpuRequest: 250m
          resourceMemoryLimit: '{{$.inputs.parameters[''pipelinechannel--memory'']}}'
          resourceMemoryRequest: 1Gi
    exec-push-kili:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - push_kili
        command:
        - sh
        - -ec
        - 'program_path=$(mktemp -d)


          printf "%s" "$0" > "$program_path/ephemeral_component.py"

          _KFP_RUNTIME=true python3 -m kfp.dsl.executor_main                         --component_module_path                         "$program_path/ephemeral_component.py"                         "$@"

          '
        - "\nimport kfp\nfrom kfp import dsl\nfrom kfp.dsl import *\nfrom typing import\
          \ *\n\ndef push_kili(results: str, kili_project: str, options: dict, endpoint:\
          \ str) -> None:\n    \"\"\"Set the priorities of a Kili project's assets\
          \ from the results.\"\"\"\n    from labelmend.cluster.in_pod import push_to_kili\n\
          \n    push_to_kili(results, kili_project=kili_project, options=options,\
          \ endpoint=endpoint)\n\n"
        image: '{{$.inputs.parameters[''pipelinechannel--image'']}}'
        resources:
          cpuRequest: 0.25
          memoryRequest: 0.268435456
          resourceCpuRequest: 250m
          resourceMemoryRequest: 256Mi
    exec-score-fold:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - score_fold
        command:
        - sh
        - -ec
        - 'program_path=$(mktemp -d)


          printf "%s" "$0" > "$program_path/ephemeral_component.py"

          _KFP_RUNTIME=true python3 -m kfp.dsl.executor_main                         --component_module_path                         "$program_path/ephemeral_component.py"                         "$@"

          '
        - "\nimport kfp\nfrom kfp import dsl\nfrom kfp.dsl import *\nfrom typing import\
          \ *\n\ndef score_fold(\n    manifest: Input[Artifact], fold: int, predictions:\
          \ Input[Artifact], scores: Output[Artifact]\n) -> None:\n    \"\"\"Compare\
          \ a fold's predictions with its labels.\"\"\"\n    from pathlib import Path\n\
          \n    from labelmend import steps\n\n    steps.score(Path(manifest.path),\
          \ int(fold), Path(predictions.path), Path(scores.path))\n\n"
        image: '{{$.inputs.parameters[''pipelinechannel--image'']}}'
        resources:
          cpuRequest: 0.25
          memoryRequest: 1.073741824
          resourceCpuRequest: 250m
          resourceMemoryLimit: '{{$.inputs.parameters[''pipelinechannel--memory'']}}'
          resourceMemoryRequest: 1Gi
    exec-split-folds:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - split_folds
        command:
        - sh
        - -ec
        - 'program_path=$(mktemp -d)


          printf "%s" "$0" > "$program_path/ephemeral_component.py"

          _KFP_RUNTIME=true python3 -m kfp.dsl.executor_main                         --component_module_path                         "$program_path/ephemeral_component.py"                         "$@"

          '
        - "\nimport kfp\nfrom kfp import dsl\nfrom kfp.dsl import *\nfrom typing import\
          \ *\n\ndef split_folds(\n    manifest: Input[Artifact], receipts: Input[list[Artifact]],\
          \ folds: Output[Artifact]\n) -> None:\n    \"\"\"Assign each image to a\
          \ fold, once every shard has been embedded.\"\"\"\n    from pathlib import\
          \ Path\n\n    from labelmend import steps\n\n    receipt_paths = [Path(receipt.path)\
          \ for receipt in receipts]\n    steps.split_folds(Path(manifest.path), receipt_paths,\
          \ Path(folds.path))\n\n"
        image: '{{$.inputs.parameters[''pipelinechannel--image'']}}'
        resources:
          cpuRequest: 0.25
          memoryRequest: 1.073741824
          resourceCpuRequest: 250m
          resourceMemoryLimit: '{{$.inputs.parameters[''pipelinechannel--memory'']}}'
          resourceMemoryRequest: 1Gi
    exec-train-fold:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - train_fold
        command:
        - sh
        - -ec
        - 'program_path=$(mktemp -d)


          printf "%s" "$0" > "$program_path/ephemeral_component.py"

          _KFP_RUNTIME=true python3 -m kfp.dsl.executor_main                         --component_module_path                         "$program_path/ephemeral_component.py"                         "$@"

          '
        - "\nimport kfp\nfrom kfp import dsl\nfrom kfp.dsl import *\nfrom typing import\
          \ *\n\ndef train_fold(\n    manifest: Input[Artifact],\n    folds: Input[Artifact],\n\
          \    fold: int,\n    model: Output[Model],\n) -> None:\n    \"\"\"Train\
          \ a model on the images outside one fold.\"\"\"\n    from pathlib import\
          \ Path\n\n    from labelmend import steps\n\n    steps.train_fold(Path(manifest.path),\
          \ Path(folds.path), int(fold), Path(model.path))\n\n"
        image: '{{$.inputs.parameters[''pipelinechannel--image'']}}'
        resources:
          accelerator:
            resourceCount: '{{$.inputs.parameters[''pipelinechannel--gpus'']}}'
            resourceType: '{{$.inputs.parameters[''pipelinechannel--gpu_type'']}}'
          cpuRequest: 1.0
          resourceCpuRequest: '1'
          resourceMemoryLimit: '{{$.inputs.parameters[''pipelinechannel--memory'']}}'
          resourceMemoryRequest: '{{$.inputs.parameters[''pipelinechannel--memory'']}}'
pipelineInfo:
  description: Rank the images of a dataset by how likely their labels are wrong.
  name: labelmend-audit
root:
  dag:
    outputs:
      parameters:
        Output:
          valueFromParameter:
            outputParameterKey: results
            producerSubtask: publish
    tasks:
      condition-3:
        componentRef:
          name: comp-condition-3
        dependentTasks:
        - publish
        inputs:
          parameters:
            pipelinechannel--endpoint:
              componentInputParameter: endpoint
            pipelinechannel--image:
              componentInputParameter: image
            pipelinechannel--kili_project:
              componentInputParameter: kili_project
            pipelinechannel--options:
              componentInputParameter: options
            pipelinechannel--publish-results:
              taskOutputParameter:
                outputParameterKey: results
                producerTask: publish
            pipelinechannel--secret:
              componentInputParameter: secret
        taskInfo:
          name: condition-3
        triggerPolicy:
          condition: inputs.parameter_values['pipelinechannel--kili_project'] != ''
      count-to:
        cachingOptions: {}
        componentRef:
          name: comp-count-to
        dependentTasks:
        - ingest
        inputs:
          parameters:
            base_image:
              runtimeValue:
                constant: '{{$.inputs.parameters[''pipelinechannel--image'']}}'
            count:
              componentInputParameter: shards
            memory_limit:
              runtimeValue:
                constant: '{{$.inputs.parameters[''pipelinechannel--memory'']}}'
            pipelinechannel--image:
              componentInputParameter: image
            pipelinechannel--memory:
              componentInputParameter: memory
        retryPolicy:
          backoffDuration: 10s
          backoffFactor: 2.0
          backoffMaxDuration: 2592000s
          maxRetryCount: 2
        taskInfo:
          name: Count shards
      count-to-2:
        cachingOptions: {}
        componentRef:
          name: comp-count-to-2
        dependentTasks:
        - ingest
        inputs:
          parameters:
            base_image:
              runtimeValue:
                constant: '{{$.inputs.parameters[''pipelinechannel--image'']}}'
            count:
              componentInputParameter: folds
            memory_limit:
              runtimeValue:
                constant: '{{$.inputs.parameters[''pipelinechannel--memory'']}}'
            pipelinechannel--image:
              componentInputParameter: image
            pipelinechannel--memory:
              componentInputParameter: memory
        retryPolicy:
          backoffDuration: 10s
          backoffFactor: 2.0
          backoffMaxDuration: 2592000s
          maxRetryCount: 2
        taskInfo:
          name: Count folds
      for-loop-1:
        componentRef:
          name: comp-for-loop-1
        dependentTasks:
        - count-to
        - ingest
        inputs:
          artifacts:
            pipelinechannel--ingest-manifest:
              taskOutputArtifact:
                outputArtifactKey: manifest
                producerTask: ingest
          parameters:
            pipelinechannel--count-to-Output:
              taskOutputParameter:
                outputParameterKey: Output
                producerTask: count-to
            pipelinechannel--gpu_type:
              componentInputParameter: gpu_type
            pipelinechannel--image:
              componentInputParameter: image
            pipelinechannel--ingest-Output:
              taskOutputParameter:
                outputParameterKey: Output
                producerTask: ingest
            pipelinechannel--memory:
              componentInputParameter: memory
            pipelinechannel--node_selector:
              componentInputParameter: node_selector
            pipelinechannel--secret:
              componentInputParameter: secret
            pipelinechannel--tolerations:
              componentInputParameter: tolerations
        parameterIterator:
          itemInput: pipelinechannel--count-to-Output-loop-item
          items:
            inputParameter: pipelinechannel--count-to-Output
        taskInfo:
          name: for-loop-1
      for-loop-2:
        componentRef:
          name: comp-for-loop-2
        dependentTasks:
        - count-to-2
        - ingest
        - split-folds
        inputs:
          artifacts:
            pipelinechannel--ingest-manifest:
              taskOutputArtifact:
                outputArtifactKey: manifest
                producerTask: ingest
            pipelinechannel--split-folds-folds:
              taskOutputArtifact:
                outputArtifactKey: folds
                producerTask: split-folds
          parameters:
            pipelinechannel--count-to-2-Output:
              taskOutputParameter:
                outputParameterKey: Output
                producerTask: count-to-2
            pipelinechannel--gpu_type:
              componentInputParameter: gpu_type
            pipelinechannel--image:
              componentInputParameter: image
            pipelinechannel--ingest-Output:
              taskOutputParameter:
                outputParameterKey: Output
                producerTask: ingest
            pipelinechannel--memory:
              componentInputParameter: memory
            pipelinechannel--node_selector:
              componentInputParameter: node_selector
            pipelinechannel--secret:
              componentInputParameter: secret
            pipelinechannel--tolerations:
              componentInputParameter: tolerations
        parameterIterator:
          itemInput: pipelinechannel--count-to-2-Output-loop-item
          items:
            inputParameter: pipelinechannel--count-to-2-Output
        taskInfo:
          name: for-loop-2
      gate:
        cachingOptions: {}
        componentRef:
          name: comp-gate
        dependentTasks:
        - publish
        inputs:
          parameters:
            base_image:
              runtimeValue:
                constant: '{{$.inputs.parameters[''pipelinechannel--image'']}}'
            pipelinechannel--image:
              componentInputParameter: image
            status:
              taskOutputParameter:
                outputParameterKey: gate
                producerTask: publish
        taskInfo:
          name: Gate
      ingest:
        cachingOptions: {}
        componentRef:
          name: comp-ingest
        inputs:
          parameters:
            base_image:
              runtimeValue:
                constant: '{{$.inputs.parameters[''pipelinechannel--image'']}}'
            cache:
              componentInputParameter: cache
            data:
              componentInputParameter: data
            endpoint:
              componentInputParameter: endpoint
            fail_above:
              componentInputParameter: fail_above
            folds:
              componentInputParameter: folds
            gpu_type:
              componentInputParameter: gpu_type
            gpus:
              componentInputParameter: gpus
            image:
              componentInputParameter: image
            kili_project:
              componentInputParameter: kili_project
            memory:
              componentInputParameter: memory
            node_selector:
              componentInputParameter: node_selector
            options:
              componentInputParameter: options
            out:
              componentInputParameter: out
            pipelinechannel--image:
              componentInputParameter: image
            secret:
              componentInputParameter: secret
            shards:
              componentInputParameter: shards
            tolerations:
              componentInputParameter: tolerations
            verb:
              runtimeValue:
                constant: audit
        taskInfo:
          name: Check and ingest
      merge-rankings:
        cachingOptions: {}
        componentRef:
          name: comp-merge-rankings
        dependentTasks:
        - for-loop-2
        - ingest
        inputs:
          artifacts:
            manifest:
              taskOutputArtifact:
                outputArtifactKey: manifest
                producerTask: ingest
            scores:
              taskOutputArtifact:
                outputArtifactKey: pipelinechannel--one-fold-Output
                producerTask: for-loop-2
          parameters:
            base_image:
              runtimeValue:
                constant: '{{$.inputs.parameters[''pipelinechannel--image'']}}'
            memory_limit:
              runtimeValue:
                constant: '{{$.inputs.parameters[''pipelinechannel--memory'']}}'
            pipelinechannel--image:
              componentInputParameter: image
            pipelinechannel--memory:
              componentInputParameter: memory
        retryPolicy:
          backoffDuration: 10s
          backoffFactor: 2.0
          backoffMaxDuration: 2592000s
          maxRetryCount: 2
        taskInfo:
          name: Merge rankings
      publish:
        cachingOptions: {}
        componentRef:
          name: comp-publish
        dependentTasks:
        - ingest
        - merge-rankings
        - split-folds
        inputs:
          artifacts:
            folds:
              taskOutputArtifact:
                outputArtifactKey: folds
                producerTask: split-folds
            manifest:
              taskOutputArtifact:
                outputArtifactKey: manifest
                producerTask: ingest
            result:
              taskOutputArtifact:
                outputArtifactKey: result
                producerTask: merge-rankings
          parameters:
            base_image:
              runtimeValue:
                constant: '{{$.inputs.parameters[''pipelinechannel--image'']}}'
            memory_limit:
              runtimeValue:
                constant: '{{$.inputs.parameters[''pipelinechannel--memory'']}}'
            pipelinechannel--image:
              componentInputParameter: image
            pipelinechannel--memory:
              componentInputParameter: memory
        retryPolicy:
          backoffDuration: 10s
          backoffFactor: 2.0
          backoffMaxDuration: 2592000s
          maxRetryCount: 2
        taskInfo:
          name: Publish
      split-folds:
        cachingOptions: {}
        componentRef:
          name: comp-split-folds
        dependentTasks:
        - for-loop-1
        - ingest
        inputs:
          artifacts:
            manifest:
              taskOutputArtifact:
                outputArtifactKey: manifest
                producerTask: ingest
            receipts:
              taskOutputArtifact:
                outputArtifactKey: pipelinechannel--one-shard-Output
                producerTask: for-loop-1
          parameters:
            base_image:
              runtimeValue:
                constant: '{{$.inputs.parameters[''pipelinechannel--image'']}}'
            memory_limit:
              runtimeValue:
                constant: '{{$.inputs.parameters[''pipelinechannel--memory'']}}'
            pipelinechannel--image:
              componentInputParameter: image
            pipelinechannel--memory:
              componentInputParameter: memory
        retryPolicy:
          backoffDuration: 10s
          backoffFactor: 2.0
          backoffMaxDuration: 2592000s
          maxRetryCount: 2
        taskInfo:
          name: Split folds
  inputDefinitions:
    parameters:
      cache:
        defaultValue: ''
        description: 'Where features are kept. Default: labelmend/cache in the bucket
          of out.'
        isOptional: true
        parameterType: STRING
      data:
        description: The dataset, as s3://bucket/prefix.
        parameterType: STRING
      endpoint:
        defaultValue: http://labelmend-minio:9000
        description: The URL of the S3 server.
        isOptional: true
        parameterType: STRING
      fail_above:
        defaultValue: 1.0
        description: Write the results, then fail if a larger share of the labels
          seems wrong or if they cannot be judged. 1 never fails.
        isOptional: true
        parameterType: NUMBER_DOUBLE
      folds:
        defaultValue: 4.0
        description: The number of cross-validation folds.
        isOptional: true
        parameterType: NUMBER_INTEGER
      gpu_type:
        defaultValue: nvidia.com/gpu
        description: The GPU resource. Choose the model of card with node_selector.
        isOptional: true
        parameterType: STRING
      gpus:
        defaultValue: 0.0
        description: GPUs for each task that embeds, trains or predicts.
        isOptional: true
        parameterType: NUMBER_INTEGER
      image:
        defaultValue: labelmend:0.1.0
        description: The image of every task.
        isOptional: true
        parameterType: STRING
      kili_project:
        defaultValue: ''
        description: At the end, set priorities in this Kili project.
        isOptional: true
        parameterType: STRING
      memory:
        defaultValue: 8Gi
        description: The memory limit of a task.
        isOptional: true
        parameterType: STRING
      node_selector:
        defaultValue: {}
        description: 'Nodes for the tasks that embed, train or predict, as {"pool":
          "gpu"}.'
        isOptional: true
        parameterType: STRUCT
      options:
        defaultValue: {}
        description: 'Other options of the command, as {"tune_blocks": 2}.'
        isOptional: true
        parameterType: STRUCT
      out:
        defaultValue: ''
        description: 'Where results go. Default: a new folder under labelmend/ in
          the bucket of the images.'
        isOptional: true
        parameterType: STRING
      secret:
        defaultValue: labelmend-s3
        description: The Secret with the S3 accesskey and secretkey.
        isOptional: true
        parameterType: STRING
      shards:
        defaultValue: 2.0
        description: Tasks that share the backbone pass.
        isOptional: true
        parameterType: NUMBER_INTEGER
      tolerations:
        defaultValue: []
        description: 'For the GPU nodes, as [{"key": "nvidia.com/gpu", "operator":
          "Exists"}].'
        isOptional: true
        parameterType: LIST
  outputDefinitions:
    parameters:
      Output:
        parameterType: STRING
schemaVersion: 2.1.0
sdkVersion: kfp-2.18.2
---
platforms:
  kubernetes:
    deploymentSpec:
      executors:
        exec-count-to:
          securityContext:
            runAsNonRoot: true
        exec-count-to-2:
          securityContext:
            runAsNonRoot: true
        exec-embed:
          emptyDirMounts:
          - medium: Memory
            mountPath: /dev/shm
            sizeLimit: 2Gi
            volumeName: shm
          nodeSelector:
            nodeSelectorJson:
              componentInputParameter: node_selector
          secretAsEnv:
          - keyToEnv:
            - envVar: AWS_ACCESS_KEY_ID
              secretKey: accesskey
            - envVar: AWS_SECRET_ACCESS_KEY
              secretKey: secretkey
            - envVar: LABELMEND_CA
              secretKey: ca.crt
            optional: true
            secretNameParameter:
              componentInputParameter: secret
          securityContext:
            runAsNonRoot: true
          tolerations:
          - tolerationJson:
              componentInputParameter: tolerations
        exec-gate:
          securityContext:
            runAsNonRoot: true
        exec-ingest:
          secretAsEnv:
          - keyToEnv:
            - envVar: AWS_ACCESS_KEY_ID
              secretKey: accesskey
            - envVar: AWS_SECRET_ACCESS_KEY
              secretKey: secretkey
            - envVar: LABELMEND_CA
              secretKey: ca.crt
            optional: true
            secretNameParameter:
              componentInputParameter: secret
          securityContext:
            runAsNonRoot: true
        exec-merge-rankings:
          securityContext:
            runAsNonRoot: true
        exec-predict:
          emptyDirMounts:
          - medium: Memory
            mountPath: /dev/shm
            sizeLimit: 2Gi
            volumeName: shm
          nodeSelector:
            nodeSelectorJson:
              componentInputParameter: node_selector
          secretAsEnv:
          - keyToEnv:
            - envVar: AWS_ACCESS_KEY_ID
              secretKey: accesskey
            - envVar: AWS_SECRET_ACCESS_KEY
              secretKey: secretkey
            - envVar: LABELMEND_CA
              secretKey: ca.crt
            optional: true
            secretNameParameter:
              componentInputParameter: secret
          securityContext:
            runAsNonRoot: true
          tolerations:
          - tolerationJson:
              componentInputParameter: tolerations
        exec-publish:
          secretAsEnv:
          - keyToEnv:
            - envVar: AWS_ACCESS_KEY_ID
              secretKey: accesskey
            - envVar: AWS_SECRET_ACCESS_KEY
              secretKey: secretkey
            - envVar: LABELMEND_CA
              secretKey: ca.crt
            optional: true
            secretNameParameter:
              componentInputParameter: secret
          securityContext:
            runAsNonRoot: true
        exec-push-kili:
          secretAsEnv:
          - keyToEnv:
            - envVar: AWS_ACCESS_KEY_ID
              secretKey: accesskey
            - envVar: AWS_SECRET_ACCESS_KEY
              secretKey: secretkey
            - envVar: LABELMEND_CA
              secretKey: ca.crt
            optional: true
            secretNameParameter:
              componentInputParameter: pipelinechannel--secret
          - keyToEnv:
            - envVar: KILI_API_KEY
              secretKey: api-key
            optional: true
            secretName: labelmend-kili
            secretNameParameter:
              runtimeValue:
                constant: labelmend-kili
          securityContext:
            runAsNonRoot: true
        exec-score-fold:
          securityContext:
            runAsNonRoot: true
        exec-split-folds:
          securityContext:
            runAsNonRoot: true
        exec-train-fold:
          emptyDirMounts:
          - medium: Memory
            mountPath: /dev/shm
            sizeLimit: 2Gi
            volumeName: shm
          nodeSelector:
            nodeSelectorJson:
              componentInputParameter: node_selector
          secretAsEnv:
          - keyToEnv:
            - envVar: AWS_ACCESS_KEY_ID
              secretKey: accesskey
            - envVar: AWS_SECRET_ACCESS_KEY
              secretKey: secretkey
            - envVar: LABELMEND_CA
              secretKey: ca.crt
            optional: true
            secretNameParameter:
              componentInputParameter: secret
          securityContext:
            runAsNonRoot: true
          tolerations:
          - tolerationJson:
              componentInputParameter: tolerations
