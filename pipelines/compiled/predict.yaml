# PIPELINE DEFINITION
# Name: labelmend-predict
# Description: Label new images with a model that mend saved.
# Inputs:
#    endpoint: str [Default: 'http://labelmend-minio:9000']
#    gpu_type: str [Default: 'nvidia.com/gpu']
#    gpus: int [Default: 0.0]
#    image: str [Default: 'labelmend:0.1.0']
#    images: str
#    memory: str [Default: '8Gi']
#    min_confidence: float [Default: 0.01]
#    model: str
#    node_selector: dict [Default: {}]
#    out: str [Default: '']
#    secret: str [Default: 'labelmend-s3']
#    shards: int [Default: 2.0]
#    tolerations: list [Default: []]
# Outputs:
#    Output: str
components:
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
  comp-detect:
    executorLabel: exec-detect
    inputDefinitions:
      artifacts:
        job:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
      parameters:
        shard:
          parameterType: NUMBER_INTEGER
    outputDefinitions:
      artifacts:
        predictions:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
  comp-find-images:
    executorLabel: exec-find-images
    inputDefinitions:
      parameters:
        endpoint:
          parameterType: STRING
        gpu_type:
          parameterType: STRING
        gpus:
          parameterType: NUMBER_INTEGER
        image:
          parameterType: STRING
        images:
          parameterType: STRING
        memory:
          parameterType: STRING
        min_confidence:
          parameterType: NUMBER_DOUBLE
        model:
          parameterType: STRING
        node_selector:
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
        job:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
      parameters:
        Output:
          parameterType: STRING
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
              job:
                componentInputArtifact: pipelinechannel--find-images-job
            parameters:
              gpu_type:
                componentInputParameter: pipelinechannel--gpu_type
              gpus:
                componentInputParameter: pipelinechannel--find-images-Output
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
        pipelinechannel--find-images-job:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
      parameters:
        pipelinechannel--count-to-Output:
          parameterType: LIST
        pipelinechannel--count-to-Output-loop-item:
          parameterType: NUMBER_INTEGER
        pipelinechannel--find-images-Output:
          parameterType: STRING
        pipelinechannel--gpu_type:
          parameterType: STRING
        pipelinechannel--image:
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
  comp-one-shard:
    dag:
      outputs:
        artifacts:
          Output:
            artifactSelectors:
            - outputArtifactKey: predictions
              producerSubtask: detect
      tasks:
        detect:
          cachingOptions: {}
          componentRef:
            name: comp-detect
          inputs:
            artifacts:
              job:
                componentInputArtifact: job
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
            name: Predict
    inputDefinitions:
      artifacts:
        job:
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
  comp-publish-predictions:
    executorLabel: exec-publish-predictions
    inputDefinitions:
      artifacts:
        job:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
        shards:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
          isArtifactList: true
    outputDefinitions:
      artifacts:
        metrics:
          artifactType:
            schemaTitle: system.Metrics
            schemaVersion: 0.0.1
        summary:
          artifactType:
            schemaTitle: system.Markdown
            schemaVersion: 0.0.1
      parameters:
        Output:
          parameterType: STRING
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
    exec-detect:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - detect
        command:
        - sh
        - -ec
        - 'program_path=$(mktemp -d)


          printf "%s" "$0" > "$program_path/ephemeral_component.py"

          _KFP_RUNTIME=true python3 -m kfp.dsl.executor_main                         --component_module_path                         "$program_path/ephemeral_component.py"                         "$@"

          '
        - "\nimport kfp\nfrom kfp import dsl\nfrom kfp.dsl import *\nfrom typing import\
          \ *\n\ndef detect(job: Input[Artifact], shard: int, predictions: Output[Artifact])\
          \ -> None:\n    \"\"\"Run the model on the images of one shard.\"\"\"\n\
          \    from pathlib import Path\n\n    from labelmend import steps\n\n   \
          \ steps.detect(Path(job.path), int(shard), Path(predictions.path))\n\n"
        image: '{{$.inputs.parameters[''pipelinechannel--image'']}}'
        resources:
          accelerator:
            resourceCount: '{{$.inputs.parameters[''pipelinechannel--gpus'']}}'
            resourceType: '{{$.inputs.parameters[''pipelinechannel--gpu_type'']}}'
          cpuRequest: 1.0
          resourceCpuRequest: '1'
          resourceMemoryLimit: '{{$.inputs.parameters[''pipelinechannel--memory'']}}'
          resourceMemoryRequest: '{{$.inputs.parameters[''pipelinechannel--memory'']}}'
    exec-find-images:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - find_images
        command:
        - sh
        - -ec
        - 'program_path=$(mktemp -d)


          printf "%s" "$0" > "$program_path/ephemeral_component.py"

          _KFP_RUNTIME=true python3 -m kfp.dsl.executor_main                         --component_module_path                         "$program_path/ephemeral_component.py"                         "$@"

          '
        - "\nimport kfp\nfrom kfp import dsl\nfrom kfp.dsl import *\nfrom typing import\
          \ *\n\ndef find_images(\n    model: str,\n    images: str,\n    out: str,\n\
          \    min_confidence: float,\n    image: str,\n    gpus: int,\n    gpu_type:\
          \ str,\n    node_selector: dict,\n    tolerations: list,\n    memory: str,\n\
          \    shards: int,\n    endpoint: str,\n    secret: str,\n    job: Output[Artifact],\n\
          ) -> str:\n    \"\"\"Check the parameters and list the images. Return the\
          \ number of GPUs as text.\"\"\"\n    arguments = dict(locals())\n    from\
          \ labelmend import steps\n    from labelmend.cluster.in_pod import run_first_step\n\
          \n    return run_first_step(steps.find_images, arguments.pop(\"job\").path,\
          \ \"predict\", **arguments)\n\n"
        image: '{{$.inputs.parameters[''pipelinechannel--image'']}}'
        resources:
          cpuRequest: 0.25
          memoryRequest: 1.073741824
          resourceCpuRequest: 250m
          resourceMemoryRequest: 1Gi
    exec-publish-predictions:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - publish_predictions
        command:
        - sh
        - -ec
        - 'program_path=$(mktemp -d)


          printf "%s" "$0" > "$program_path/ephemeral_component.py"

          _KFP_RUNTIME=true python3 -m kfp.dsl.executor_main                         --component_module_path                         "$program_path/ephemeral_component.py"                         "$@"

          '
        - "\nimport kfp\nfrom kfp import dsl\nfrom kfp.dsl import *\nfrom typing import\
          \ *\n\ndef publish_predictions(\n    job: Input[Artifact],\n    shards:\
          \ Input[list[Artifact]],\n    summary: Output[Markdown],\n    metrics: Output[Metrics],\n\
          ) -> str:\n    \"\"\"Write the predictions of all shards, and return their\
          \ address.\"\"\"\n    from pathlib import Path\n\n    from labelmend import\
          \ steps\n    from labelmend.cluster.in_pod import show_summary\n\n    run_summary\
          \ = steps.publish_predictions(Path(job.path), [Path(shard.path) for shard\
          \ in shards])\n    show_summary(run_summary, summary, metrics)\n    return\
          \ run_summary.settings.out\n\n"
        image: '{{$.inputs.parameters[''pipelinechannel--image'']}}'
        resources:
          cpuRequest: 0.25
          memoryRequest: 1.073741824
          resourceCpuRequest: 250m
          resourceMemoryLimit: '{{$.inputs.parameters[''pipelinechannel--memory'']}}'
          resourceMemoryRequest: 1Gi
pipelineInfo:
  description: Label new images with a model that mend saved.
  name: labelmend-predict
root:
  dag:
    outputs:
      parameters:
        Output:
          valueFromParameter:
            outputParameterKey: Output
            producerSubtask: publish-predictions
    tasks:
      count-to:
        cachingOptions: {}
        componentRef:
          name: comp-count-to
        dependentTasks:
        - find-images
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
      find-images:
        cachingOptions: {}
        componentRef:
          name: comp-find-images
        inputs:
          parameters:
            base_image:
              runtimeValue:
                constant: '{{$.inputs.parameters[''pipelinechannel--image'']}}'
            endpoint:
              componentInputParameter: endpoint
            gpu_type:
              componentInputParameter: gpu_type
            gpus:
              componentInputParameter: gpus
            image:
              componentInputParameter: image
            images:
              componentInputParameter: images
            memory:
              componentInputParameter: memory
            min_confidence:
              componentInputParameter: min_confidence
            model:
              componentInputParameter: model
            node_selector:
              componentInputParameter: node_selector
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
          name: Check and find images
      for-loop-1:
        componentRef:
          name: comp-for-loop-1
        dependentTasks:
        - count-to
        - find-images
        inputs:
          artifacts:
            pipelinechannel--find-images-job:
              taskOutputArtifact:
                outputArtifactKey: job
                producerTask: find-images
          parameters:
            pipelinechannel--count-to-Output:
              taskOutputParameter:
                outputParameterKey: Output
                producerTask: count-to
            pipelinechannel--find-images-Output:
              taskOutputParameter:
                outputParameterKey: Output
                producerTask: find-images
            pipelinechannel--gpu_type:
              componentInputParameter: gpu_type
            pipelinechannel--image:
              componentInputParameter: image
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
      publish-predictions:
        cachingOptions: {}
        componentRef:
          name: comp-publish-predictions
        dependentTasks:
        - find-images
        - for-loop-1
        inputs:
          artifacts:
            job:
              taskOutputArtifact:
                outputArtifactKey: job
                producerTask: find-images
            shards:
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
          name: Publish
  inputDefinitions:
    parameters:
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
      images:
        description: The images, as s3://bucket/prefix.
        parameterType: STRING
      memory:
        defaultValue: 8Gi
        description: The memory limit of a task.
        isOptional: true
        parameterType: STRING
      min_confidence:
        defaultValue: 0.01
        description: Boxes with a lower confidence are left out.
        isOptional: true
        parameterType: NUMBER_DOUBLE
      model:
        description: The model/ that mend wrote, as s3://bucket/prefix.
        parameterType: STRING
      node_selector:
        defaultValue: {}
        description: 'Nodes for the tasks that embed, train or predict, as {"pool":
          "gpu"}.'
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
        exec-detect:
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
        exec-find-images:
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
        exec-publish-predictions:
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
