# PIPELINE DEFINITION
# Name: labelmend-predict
# Description: Find the objects in new images, with a model that mend saved.
# Inputs:
#    endpoint: str [Default: 'http://minio-service.kubeflow:9000']
#    image: str [Default: 'labelmend:0.1.0']
#    images: str
#    min_confidence: float [Default: 0.01]
#    model: str
#    out: str [Default: '']
#    secret: str [Default: 'mlpipeline-minio-artifact']
#    shards: int [Default: 2.0]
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
        found:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
  comp-find-images:
    executorLabel: exec-find-images
    inputDefinitions:
      parameters:
        data:
          parameterType: STRING
        endpoint:
          parameterType: STRING
        min_confidence:
          parameterType: NUMBER_DOUBLE
        model:
          parameterType: STRING
        out:
          parameterType: STRING
        shards:
          parameterType: NUMBER_INTEGER
    outputDefinitions:
      artifacts:
        job:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
  comp-for-loop-1:
    dag:
      outputs:
        artifacts:
          pipelinechannel--detect-found:
            artifactSelectors:
            - outputArtifactKey: found
              producerSubtask: detect
      tasks:
        detect:
          cachingOptions: {}
          componentRef:
            name: comp-detect
          inputs:
            artifacts:
              job:
                componentInputArtifact: pipelinechannel--find-images-job
            parameters:
              base_image:
                runtimeValue:
                  constant: '{{$.inputs.parameters[''pipelinechannel--image'']}}'
              pipelinechannel--image:
                componentInputParameter: pipelinechannel--image
              shard:
                componentInputParameter: pipelinechannel--count-to-Output-loop-item
          taskInfo:
            name: detect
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
        pipelinechannel--image:
          parameterType: STRING
        pipelinechannel--secret:
          parameterType: STRING
    outputDefinitions:
      artifacts:
        pipelinechannel--detect-found:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
          isArtifactList: true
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
          \ *\n\ndef count_to(count: int) -> list[int]:\n    \"\"\"The items of a\
          \ loop. KFP's local runner cannot loop over one output among several.\"\"\
          \"\n    return list(range(count))\n\n"
        image: '{{$.inputs.parameters[''pipelinechannel--image'']}}'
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
          \ *\n\ndef detect(job: Input[Artifact], shard: int, found: Output[Artifact])\
          \ -> None:\n    from pathlib import Path\n\n    from labelmend import steps\n\
          \n    steps.detect(Path(job.path), int(shard), Path(found.path))\n\n"
        image: '{{$.inputs.parameters[''pipelinechannel--image'']}}'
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
          \ *\n\ndef find_images(\n    model: str,\n    data: str,\n    out: str,\n\
          \    endpoint: str,\n    min_confidence: float,\n    shards: int,\n    job:\
          \ Output[Artifact],\n) -> None:\n    options = {name: value for name, value\
          \ in locals().items() if name != \"job\"}\n    from pathlib import Path\n\
          \n    from labelmend import steps\n    from labelmend.settings import PredictSettings\n\
          \n    steps.find_images(PredictSettings.for_pods(**options), Path(job.path))\n\
          \n"
        image: '{{$.inputs.parameters[''pipelinechannel--image'']}}'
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
          \ *\n\ndef publish_predictions(job: Input[Artifact], shards: Input[list[Artifact]])\
          \ -> str:\n    \"\"\"Returns the address of the results.\"\"\"\n    from\
          \ pathlib import Path\n\n    from labelmend import steps\n\n    return steps.publish_predictions(Path(job.path),\
          \ [Path(s.path) for s in shards]).settings.out\n\n"
        image: '{{$.inputs.parameters[''pipelinechannel--image'']}}'
pipelineInfo:
  description: Find the objects in new images, with a model that mend saved.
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
            pipelinechannel--image:
              componentInputParameter: image
        taskInfo:
          name: count-to
      find-images:
        cachingOptions: {}
        componentRef:
          name: comp-find-images
        inputs:
          parameters:
            base_image:
              runtimeValue:
                constant: '{{$.inputs.parameters[''pipelinechannel--image'']}}'
            data:
              componentInputParameter: images
            endpoint:
              componentInputParameter: endpoint
            min_confidence:
              componentInputParameter: min_confidence
            model:
              componentInputParameter: model
            out:
              componentInputParameter: out
            pipelinechannel--image:
              componentInputParameter: image
            shards:
              componentInputParameter: shards
        taskInfo:
          name: find-images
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
            pipelinechannel--image:
              componentInputParameter: image
            pipelinechannel--secret:
              componentInputParameter: secret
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
                outputArtifactKey: pipelinechannel--detect-found
                producerTask: for-loop-1
          parameters:
            base_image:
              runtimeValue:
                constant: '{{$.inputs.parameters[''pipelinechannel--image'']}}'
            pipelinechannel--image:
              componentInputParameter: image
        taskInfo:
          name: publish-predictions
  inputDefinitions:
    parameters:
      endpoint:
        defaultValue: http://minio-service.kubeflow:9000
        description: The URL of the MinIO or S3 server.
        isOptional: true
        parameterType: STRING
      image:
        defaultValue: labelmend:0.1.0
        description: A container image with this version of labelmend installed.
        isOptional: true
        parameterType: STRING
      images:
        description: The images, as s3://bucket/prefix.
        parameterType: STRING
      min_confidence:
        defaultValue: 0.01
        description: Boxes of less confidence are left out.
        isOptional: true
        parameterType: NUMBER_DOUBLE
      model:
        description: The model/ that mend wrote, as s3://bucket/prefix.
        parameterType: STRING
      out:
        defaultValue: ''
        description: 'Where results go. Default: under labelmend/ in the bucket of
          the images.'
        isOptional: true
        parameterType: STRING
      secret:
        defaultValue: mlpipeline-minio-artifact
        description: The Secret that holds its accesskey and secretkey.
        isOptional: true
        parameterType: STRING
      shards:
        defaultValue: 2.0
        description: Pods that share the backbone pass.
        isOptional: true
        parameterType: NUMBER_INTEGER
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
        exec-detect:
          secretAsEnv:
          - keyToEnv:
            - envVar: AWS_ACCESS_KEY_ID
              secretKey: accesskey
            - envVar: AWS_SECRET_ACCESS_KEY
              secretKey: secretkey
            optional: false
            secretNameParameter:
              componentInputParameter: pipelinechannel--secret
        exec-find-images:
          secretAsEnv:
          - keyToEnv:
            - envVar: AWS_ACCESS_KEY_ID
              secretKey: accesskey
            - envVar: AWS_SECRET_ACCESS_KEY
              secretKey: secretkey
            optional: false
            secretNameParameter:
              componentInputParameter: secret
        exec-publish-predictions:
          secretAsEnv:
          - keyToEnv:
            - envVar: AWS_ACCESS_KEY_ID
              secretKey: accesskey
            - envVar: AWS_SECRET_ACCESS_KEY
              secretKey: secretkey
            optional: false
            secretNameParameter:
              componentInputParameter: secret
