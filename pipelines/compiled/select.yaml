# PIPELINE DEFINITION
# Name: labelmend-select
# Description: Choose what to label next, and auto-label as much as an error bound allows.
# Inputs:
#    budget: int
#    cache: str [Default: '']
#    data: str
#    endpoint: str [Default: 'http://labelmend-minio:9000']
#    gpu_type: str [Default: 'nvidia.com/gpu']
#    gpus: int [Default: 0.0]
#    image: str [Default: 'labelmend:0.1.0']
#    kili_project: str [Default: '']
#    max_error: float [Default: 0.05]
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
  comp-choose:
    executorLabel: exec-choose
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
        model:
          artifactType:
            schemaTitle: system.Model
            schemaVersion: 0.0.1
        outcome:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
  comp-condition-2:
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
                componentInputParameter: pipelinechannel--publish-selection-Output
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
        pipelinechannel--publish-selection-Output:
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
                componentInputArtifact: pipelinechannel--ingest-pool-manifest
            parameters:
              gpu_type:
                componentInputParameter: pipelinechannel--gpu_type
              gpus:
                componentInputParameter: pipelinechannel--ingest-pool-Output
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
        pipelinechannel--ingest-pool-manifest:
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
        pipelinechannel--ingest-pool-Output:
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
  comp-ingest-pool:
    executorLabel: exec-ingest-pool
    inputDefinitions:
      parameters:
        budget:
          parameterType: NUMBER_INTEGER
        cache:
          parameterType: STRING
        data:
          parameterType: STRING
        endpoint:
          parameterType: STRING
        gpu_type:
          parameterType: STRING
        gpus:
          parameterType: NUMBER_INTEGER
        image:
          parameterType: STRING
        kili_project:
          parameterType: STRING
        max_error:
          parameterType: NUMBER_DOUBLE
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
    outputDefinitions:
      artifacts:
        manifest:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
      parameters:
        Output:
          parameterType: STRING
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
  comp-publish-selection:
    executorLabel: exec-publish-selection
    inputDefinitions:
      artifacts:
        manifest:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
        model:
          artifactType:
            schemaTitle: system.Model
            schemaVersion: 0.0.1
        outcome:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
    outputDefinitions:
      artifacts:
        metrics:
          artifactType:
            schemaTitle: system.Metrics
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
        Output:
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
deploymentSpec:
  executors:
    exec-choose:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - choose
        command:
        - sh
        - -ec
        - 'program_path=$(mktemp -d)


          printf "%s" "$0" > "$program_path/ephemeral_component.py"

          _KFP_RUNTIME=true python3 -m kfp.dsl.executor_main                         --component_module_path                         "$program_path/ephemeral_component.py"                         "$@"

          '
        - "\nimport kfp\nfrom kfp import dsl\nfrom kfp.dsl import *\nfrom typing import\
          \ *\n\ndef choose(\n    manifest: Input[Artifact],\n    receipts: Input[list[Artifact]],\n\
          \    outcome: Output[Artifact],\n    model: Output[Model],\n) -> None:\n\
          \    \"\"\"Train on the labels so far, choose what to label next, and auto-label.\"\
          \"\"\n    from pathlib import Path\n\n    from labelmend import steps\n\n\
          \    receipt_paths = [Path(receipt.path) for receipt in receipts]\n    steps.choose(Path(manifest.path),\
          \ receipt_paths, Path(outcome.path), Path(model.path))\n\n"
        image: '{{$.inputs.parameters[''pipelinechannel--image'']}}'
        resources:
          accelerator:
            resourceCount: '{{$.inputs.parameters[''pipelinechannel--ingest-pool-Output'']}}'
            resourceType: '{{$.inputs.parameters[''pipelinechannel--gpu_type'']}}'
          cpuRequest: 1.0
          resourceCpuRequest: '1'
          resourceMemoryLimit: '{{$.inputs.parameters[''pipelinechannel--memory'']}}'
          resourceMemoryRequest: '{{$.inputs.parameters[''pipelinechannel--memory'']}}'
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
    exec-ingest-pool:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - ingest_pool
        command:
        - sh
        - -ec
        - 'program_path=$(mktemp -d)


          printf "%s" "$0" > "$program_path/ephemeral_component.py"

          _KFP_RUNTIME=true python3 -m kfp.dsl.executor_main                         --component_module_path                         "$program_path/ephemeral_component.py"                         "$@"

          '
        - "\nimport kfp\nfrom kfp import dsl\nfrom kfp.dsl import *\nfrom typing import\
          \ *\n\ndef ingest_pool(\n    data: str,\n    budget: int,\n    out: str,\n\
          \    max_error: float,\n    options: dict,\n    cache: str,\n    kili_project:\
          \ str,\n    image: str,\n    gpus: int,\n    gpu_type: str,\n    node_selector:\
          \ dict,\n    tolerations: list,\n    memory: str,\n    shards: int,\n  \
          \  endpoint: str,\n    secret: str,\n    manifest: Output[Artifact],\n)\
          \ -> str:\n    \"\"\"Check the parameters and read the dataset. Return the\
          \ number of GPUs as text.\"\"\"\n    arguments = dict(locals())\n    from\
          \ labelmend import steps\n    from labelmend.cluster.in_pod import run_first_step\n\
          \n    return run_first_step(steps.ingest, arguments.pop(\"manifest\").path,\
          \ \"select\", **arguments)\n\n"
        image: '{{$.inputs.parameters[''pipelinechannel--image'']}}'
        resources:
          cpuRequest: 0.25
          memoryRequest: 1.073741824
          resourceCpuRequest: 250m
          resourceMemoryRequest: 1Gi
    exec-publish-selection:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - publish_selection
        command:
        - sh
        - -ec
        - 'program_path=$(mktemp -d)


          printf "%s" "$0" > "$program_path/ephemeral_component.py"

          _KFP_RUNTIME=true python3 -m kfp.dsl.executor_main                         --component_module_path                         "$program_path/ephemeral_component.py"                         "$@"

          '
        - "\nimport kfp\nfrom kfp import dsl\nfrom kfp.dsl import *\nfrom typing import\
          \ *\n\ndef publish_selection(\n    manifest: Input[Artifact],\n    outcome:\
          \ Input[Artifact],\n    model: Input[Model],\n    report: Output[HTML],\n\
          \    summary: Output[Markdown],\n    metrics: Output[Metrics],\n) -> str:\n\
          \    \"\"\"Write the results, and return their address.\"\"\"\n    from\
          \ pathlib import Path\n\n    from labelmend import steps\n    from labelmend.cluster.in_pod\
          \ import show_summary\n\n    files = manifest, outcome, model, report\n\
          \    run_summary = steps.publish_selection(*(Path(file.path) for file in\
          \ files))\n    show_summary(run_summary, summary, metrics)\n    return run_summary.settings.out\n\
          \n"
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
pipelineInfo:
  description: Choose what to label next, and auto-label as much as an error bound
    allows.
  name: labelmend-select
root:
  dag:
    outputs:
      parameters:
        Output:
          valueFromParameter:
            outputParameterKey: Output
            producerSubtask: publish-selection
    tasks:
      choose:
        cachingOptions: {}
        componentRef:
          name: comp-choose
        dependentTasks:
        - for-loop-1
        - ingest-pool
        inputs:
          artifacts:
            manifest:
              taskOutputArtifact:
                outputArtifactKey: manifest
                producerTask: ingest-pool
            receipts:
              taskOutputArtifact:
                outputArtifactKey: pipelinechannel--one-shard-Output
                producerTask: for-loop-1
          parameters:
            accelerator_count:
              runtimeValue:
                constant: '{{$.inputs.parameters[''pipelinechannel--ingest-pool-Output'']}}'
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
            pipelinechannel--image:
              componentInputParameter: image
            pipelinechannel--ingest-pool-Output:
              taskOutputParameter:
                outputParameterKey: Output
                producerTask: ingest-pool
            pipelinechannel--memory:
              componentInputParameter: memory
        retryPolicy:
          backoffDuration: 10s
          backoffFactor: 2.0
          backoffMaxDuration: 2592000s
          maxRetryCount: 2
        taskInfo:
          name: Train and choose
      condition-2:
        componentRef:
          name: comp-condition-2
        dependentTasks:
        - publish-selection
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
            pipelinechannel--publish-selection-Output:
              taskOutputParameter:
                outputParameterKey: Output
                producerTask: publish-selection
            pipelinechannel--secret:
              componentInputParameter: secret
        taskInfo:
          name: condition-2
        triggerPolicy:
          condition: inputs.parameter_values['pipelinechannel--kili_project'] != ''
      count-to:
        cachingOptions: {}
        componentRef:
          name: comp-count-to
        dependentTasks:
        - ingest-pool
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
      for-loop-1:
        componentRef:
          name: comp-for-loop-1
        dependentTasks:
        - count-to
        - ingest-pool
        inputs:
          artifacts:
            pipelinechannel--ingest-pool-manifest:
              taskOutputArtifact:
                outputArtifactKey: manifest
                producerTask: ingest-pool
          parameters:
            pipelinechannel--count-to-Output:
              taskOutputParameter:
                outputParameterKey: Output
                producerTask: count-to
            pipelinechannel--gpu_type:
              componentInputParameter: gpu_type
            pipelinechannel--image:
              componentInputParameter: image
            pipelinechannel--ingest-pool-Output:
              taskOutputParameter:
                outputParameterKey: Output
                producerTask: ingest-pool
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
      ingest-pool:
        cachingOptions: {}
        componentRef:
          name: comp-ingest-pool
        inputs:
          parameters:
            base_image:
              runtimeValue:
                constant: '{{$.inputs.parameters[''pipelinechannel--image'']}}'
            budget:
              componentInputParameter: budget
            cache:
              componentInputParameter: cache
            data:
              componentInputParameter: data
            endpoint:
              componentInputParameter: endpoint
            gpu_type:
              componentInputParameter: gpu_type
            gpus:
              componentInputParameter: gpus
            image:
              componentInputParameter: image
            kili_project:
              componentInputParameter: kili_project
            max_error:
              componentInputParameter: max_error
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
        taskInfo:
          name: Check and ingest
      publish-selection:
        cachingOptions: {}
        componentRef:
          name: comp-publish-selection
        dependentTasks:
        - choose
        - ingest-pool
        inputs:
          artifacts:
            manifest:
              taskOutputArtifact:
                outputArtifactKey: manifest
                producerTask: ingest-pool
            model:
              taskOutputArtifact:
                outputArtifactKey: model
                producerTask: choose
            outcome:
              taskOutputArtifact:
                outputArtifactKey: outcome
                producerTask: choose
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
  inputDefinitions:
    parameters:
      budget:
        description: How many images to ask labels for.
        parameterType: NUMBER_INTEGER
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
      max_error:
        defaultValue: 0.05
        description: The largest share of wrong auto-labels. 0 turns them off.
        isOptional: true
        parameterType: NUMBER_DOUBLE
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
        exec-choose:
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
        exec-count-to:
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
        exec-ingest-pool:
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
        exec-publish-selection:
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
