# PIPELINE DEFINITION
# Name: labelmend-audit
# Description: Rank the images of a detection dataset by how likely their boxes are wrong.
# Inputs:
#    average: str [Default: 'objects']
#    backbone: str [Default: 'vit_small_patch14_dinov2.lvd142m']
#    cache: str [Default: '']
#    data: str
#    detector: str [Default: '']
#    endpoint: str [Default: 'http://minio-service.kubeflow:9000']
#    epochs: int [Default: 0.0]
#    extra_columns: str [Default: 'auto']
#    folds: int [Default: 4.0]
#    format: str [Default: 'auto']
#    group: str [Default: '']
#    image: str [Default: 'labelmend:0.1.0']
#    image_size: int [Default: 640.0]
#    out: str [Default: '']
#    predictions: str [Default: '']
#    score: str [Default: 'tide']
#    secret: str [Default: 'mlpipeline-minio-artifact']
#    seed: int [Default: 0.0]
#    shards: int [Default: 2.0]
#    threshold: float [Default: 0.5]
#    tune_blocks: int [Default: 0.0]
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
          pipelinechannel--embed-receipt:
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
                componentInputArtifact: pipelinechannel--ingest-manifest
            parameters:
              base_image:
                runtimeValue:
                  constant: '{{$.inputs.parameters[''pipelinechannel--image'']}}'
              pipelinechannel--image:
                componentInputParameter: pipelinechannel--image
              shard:
                componentInputParameter: pipelinechannel--count-to-Output-loop-item
          taskInfo:
            name: embed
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
        pipelinechannel--image:
          parameterType: STRING
        pipelinechannel--secret:
          parameterType: STRING
    outputDefinitions:
      artifacts:
        pipelinechannel--embed-receipt:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
          isArtifactList: true
  comp-for-loop-2:
    dag:
      outputs:
        artifacts:
          pipelinechannel--score-fold-scores:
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
                componentInputArtifact: pipelinechannel--split-folds-folds
              manifest:
                componentInputArtifact: pipelinechannel--ingest-manifest
              model:
                taskOutputArtifact:
                  outputArtifactKey: model
                  producerTask: train-fold
            parameters:
              base_image:
                runtimeValue:
                  constant: '{{$.inputs.parameters[''pipelinechannel--image'']}}'
              fold:
                componentInputParameter: pipelinechannel--count-to-2-Output-loop-item
              pipelinechannel--image:
                componentInputParameter: pipelinechannel--image
          taskInfo:
            name: predict
        score-fold:
          cachingOptions: {}
          componentRef:
            name: comp-score-fold
          dependentTasks:
          - predict
          inputs:
            artifacts:
              manifest:
                componentInputArtifact: pipelinechannel--ingest-manifest
              predictions:
                taskOutputArtifact:
                  outputArtifactKey: predictions
                  producerTask: predict
            parameters:
              base_image:
                runtimeValue:
                  constant: '{{$.inputs.parameters[''pipelinechannel--image'']}}'
              fold:
                componentInputParameter: pipelinechannel--count-to-2-Output-loop-item
              pipelinechannel--image:
                componentInputParameter: pipelinechannel--image
          taskInfo:
            name: score-fold
        train-fold:
          cachingOptions: {}
          componentRef:
            name: comp-train-fold
          inputs:
            artifacts:
              folds:
                componentInputArtifact: pipelinechannel--split-folds-folds
              manifest:
                componentInputArtifact: pipelinechannel--ingest-manifest
            parameters:
              base_image:
                runtimeValue:
                  constant: '{{$.inputs.parameters[''pipelinechannel--image'']}}'
              fold:
                componentInputParameter: pipelinechannel--count-to-2-Output-loop-item
              pipelinechannel--image:
                componentInputParameter: pipelinechannel--image
          taskInfo:
            name: train-fold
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
        pipelinechannel--image:
          parameterType: STRING
        pipelinechannel--secret:
          parameterType: STRING
    outputDefinitions:
      artifacts:
        pipelinechannel--score-fold-scores:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
          isArtifactList: true
  comp-ingest:
    executorLabel: exec-ingest
    inputDefinitions:
      parameters:
        average:
          parameterType: STRING
        backbone:
          parameterType: STRING
        cache:
          parameterType: STRING
        confidence:
          parameterType: NUMBER_DOUBLE
        data:
          parameterType: STRING
        detector:
          parameterType: STRING
        endpoint:
          parameterType: STRING
        epochs:
          parameterType: NUMBER_INTEGER
        extra_columns:
          parameterType: STRING
        folds:
          parameterType: NUMBER_INTEGER
        format:
          parameterType: STRING
        group:
          parameterType: STRING
        held_out:
          parameterType: STRING
        image_size:
          parameterType: NUMBER_INTEGER
        out:
          parameterType: STRING
        predictions:
          parameterType: STRING
        score:
          parameterType: STRING
        seed:
          parameterType: NUMBER_INTEGER
        shards:
          parameterType: NUMBER_INTEGER
        threshold:
          parameterType: NUMBER_DOUBLE
        tune_blocks:
          parameterType: NUMBER_INTEGER
        verb:
          parameterType: STRING
    outputDefinitions:
      artifacts:
        manifest:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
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
        verdict:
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
        verdict:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
    outputDefinitions:
      parameters:
        Output:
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
          \ *\n\ndef count_to(count: int) -> list[int]:\n    \"\"\"The items of a\
          \ loop. KFP's local runner cannot loop over one output among several.\"\"\
          \"\n    return list(range(count))\n\n"
        image: '{{$.inputs.parameters[''pipelinechannel--image'']}}'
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
          \ *\n\ndef count_to(count: int) -> list[int]:\n    \"\"\"The items of a\
          \ loop. KFP's local runner cannot loop over one output among several.\"\"\
          \"\n    return list(range(count))\n\n"
        image: '{{$.inputs.parameters[''pipelinechannel--image'']}}'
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
          \ -> None:\n    from pathlib import Path\n\n    from labelmend import steps\n\
          \n    steps.embed(Path(manifest.path), int(shard), Path(receipt.path))\n\
          \n"
        image: '{{$.inputs.parameters[''pipelinechannel--image'']}}'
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
          \ *\n\ndef ingest(\n    data: str,\n    out: str,\n    cache: str,\n   \
          \ endpoint: str,\n    format: str,\n    extra_columns: str,\n    score:\
          \ str,\n    folds: int,\n    shards: int,\n    group: str,\n    seed: int,\n\
          \    average: str,\n    threshold: float,\n    backbone: str,\n    tune_blocks:\
          \ int,\n    detector: str,\n    epochs: int,\n    image_size: int,\n   \
          \ predictions: str,\n    verb: str,\n    confidence: float,\n    held_out:\
          \ str,\n    manifest: Output[Artifact],\n) -> None:\n    options = {name:\
          \ value for name, value in locals().items() if name != \"manifest\"}\n \
          \   from pathlib import Path\n\n    from labelmend import steps\n    from\
          \ labelmend.settings import Settings\n\n    steps.ingest(Settings.for_pods(**options),\
          \ Path(manifest.path))\n\n"
        image: '{{$.inputs.parameters[''pipelinechannel--image'']}}'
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
          \ Input[list[Artifact]],\n    verdict: Output[Artifact],\n) -> None:\n \
          \   from pathlib import Path\n\n    from labelmend import steps\n\n    steps.merge_rankings(Path(manifest.path),\
          \ [Path(s.path) for s in scores], Path(verdict.path))\n\n"
        image: '{{$.inputs.parameters[''pipelinechannel--image'']}}'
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
          ) -> None:\n    from pathlib import Path\n\n    from labelmend import steps\n\
          \n    steps.predict(\n        Path(manifest.path), Path(folds.path), int(fold),\
          \ Path(model.path), Path(predictions.path)\n    )\n\n"
        image: '{{$.inputs.parameters[''pipelinechannel--image'']}}'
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
          \ *\n\ndef publish(manifest: Input[Artifact], folds: Input[Artifact], verdict:\
          \ Input[Artifact]) -> str:\n    \"\"\"Returns the address of the results.\"\
          \"\"\n    from pathlib import Path\n\n    from labelmend import steps\n\n\
          \    return steps.publish(Path(manifest.path), Path(folds.path), Path(verdict.path)).settings.out\n\
          \n"
        image: '{{$.inputs.parameters[''pipelinechannel--image'']}}'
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
          \ Input[Artifact], scores: Output[Artifact]\n) -> None:\n    from pathlib\
          \ import Path\n\n    from labelmend import steps\n\n    steps.score(Path(manifest.path),\
          \ int(fold), Path(predictions.path), Path(scores.path))\n\n"
        image: '{{$.inputs.parameters[''pipelinechannel--image'']}}'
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
          \ folds: Output[Artifact]\n) -> None:\n    from pathlib import Path\n\n\
          \    from labelmend import steps\n\n    steps.split_folds(Path(manifest.path),\
          \ [Path(r.path) for r in receipts], Path(folds.path))\n\n"
        image: '{{$.inputs.parameters[''pipelinechannel--image'']}}'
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
          \    fold: int,\n    model: Output[Model],\n) -> None:\n    from pathlib\
          \ import Path\n\n    from labelmend import steps\n\n    steps.train_fold(Path(manifest.path),\
          \ Path(folds.path), int(fold), Path(model.path))\n\n"
        image: '{{$.inputs.parameters[''pipelinechannel--image'']}}'
pipelineInfo:
  description: Rank the images of a detection dataset by how likely their boxes are
    wrong.
  name: labelmend-audit
root:
  dag:
    outputs:
      parameters:
        Output:
          valueFromParameter:
            outputParameterKey: Output
            producerSubtask: publish
    tasks:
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
            pipelinechannel--image:
              componentInputParameter: image
        taskInfo:
          name: count-to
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
            pipelinechannel--image:
              componentInputParameter: image
        taskInfo:
          name: count-to-2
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
            pipelinechannel--image:
              componentInputParameter: image
            pipelinechannel--secret:
              componentInputParameter: secret
        parameterIterator:
          itemInput: pipelinechannel--count-to-2-Output-loop-item
          items:
            inputParameter: pipelinechannel--count-to-2-Output
        taskInfo:
          name: for-loop-2
      ingest:
        cachingOptions: {}
        componentRef:
          name: comp-ingest
        inputs:
          parameters:
            average:
              componentInputParameter: average
            backbone:
              componentInputParameter: backbone
            base_image:
              runtimeValue:
                constant: '{{$.inputs.parameters[''pipelinechannel--image'']}}'
            cache:
              componentInputParameter: cache
            confidence:
              runtimeValue:
                constant: 0.7
            data:
              componentInputParameter: data
            detector:
              componentInputParameter: detector
            endpoint:
              componentInputParameter: endpoint
            epochs:
              componentInputParameter: epochs
            extra_columns:
              componentInputParameter: extra_columns
            folds:
              componentInputParameter: folds
            format:
              componentInputParameter: format
            group:
              componentInputParameter: group
            held_out:
              runtimeValue:
                constant: keep
            image_size:
              componentInputParameter: image_size
            out:
              componentInputParameter: out
            pipelinechannel--image:
              componentInputParameter: image
            predictions:
              componentInputParameter: predictions
            score:
              componentInputParameter: score
            seed:
              componentInputParameter: seed
            shards:
              componentInputParameter: shards
            threshold:
              componentInputParameter: threshold
            tune_blocks:
              componentInputParameter: tune_blocks
            verb:
              runtimeValue:
                constant: audit
        taskInfo:
          name: ingest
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
                outputArtifactKey: pipelinechannel--score-fold-scores
                producerTask: for-loop-2
          parameters:
            base_image:
              runtimeValue:
                constant: '{{$.inputs.parameters[''pipelinechannel--image'']}}'
            pipelinechannel--image:
              componentInputParameter: image
        taskInfo:
          name: merge-rankings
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
            verdict:
              taskOutputArtifact:
                outputArtifactKey: verdict
                producerTask: merge-rankings
          parameters:
            base_image:
              runtimeValue:
                constant: '{{$.inputs.parameters[''pipelinechannel--image'']}}'
            pipelinechannel--image:
              componentInputParameter: image
        taskInfo:
          name: publish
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
                outputArtifactKey: pipelinechannel--embed-receipt
                producerTask: for-loop-1
          parameters:
            base_image:
              runtimeValue:
                constant: '{{$.inputs.parameters[''pipelinechannel--image'']}}'
            pipelinechannel--image:
              componentInputParameter: image
        taskInfo:
          name: split-folds
  inputDefinitions:
    parameters:
      average:
        defaultValue: objects
        description: In an image's mAP, what counts equally.
        isOptional: true
        parameterType: STRING
      backbone:
        defaultValue: vit_small_patch14_dinov2.lvd142m
        description: A timm name, or a file or folder of weights.
        isOptional: true
        parameterType: STRING
      cache:
        defaultValue: ''
        description: 'Where features are kept. Default: labelmend/cache in the bucket
          of the results.'
        isOptional: true
        parameterType: STRING
      data:
        description: The dataset, as s3://bucket/prefix.
        parameterType: STRING
      detector:
        defaultValue: ''
        description: 'Train this Ultralytics YOLO instead: a .pt or .yaml file.'
        isOptional: true
        parameterType: STRING
      endpoint:
        defaultValue: http://minio-service.kubeflow:9000
        description: The URL of the MinIO or S3 server.
        isOptional: true
        parameterType: STRING
      epochs:
        defaultValue: 0.0
        description: 'Default: 100 with --detector, 10 with --tune-blocks.'
        isOptional: true
        parameterType: NUMBER_INTEGER
      extra_columns:
        defaultValue: auto
        description: What YOLO rows of more than five values hold.
        isOptional: true
        parameterType: STRING
      folds:
        defaultValue: 4.0
        description: Folds of the cross-validation.
        isOptional: true
        parameterType: NUMBER_INTEGER
      format:
        defaultValue: auto
        description: How the labels are stored.
        isOptional: true
        parameterType: STRING
      group:
        defaultValue: ''
        description: A regular expression; paths with the same match share a fold.
        isOptional: true
        parameterType: STRING
      image:
        defaultValue: labelmend:0.1.0
        description: A container image with this version of labelmend installed.
        isOptional: true
        parameterType: STRING
      image_size:
        defaultValue: 640.0
        description: The longer side, in pixels, for --detector.
        isOptional: true
        parameterType: NUMBER_INTEGER
      out:
        defaultValue: ''
        description: 'Where results go. Default: under labelmend/ in the bucket of
          the images.'
        isOptional: true
        parameterType: STRING
      predictions:
        defaultValue: ''
        description: Judge by these held-out COCO results, and train no folds.
        isOptional: true
        parameterType: STRING
      score:
        defaultValue: tide
        description: Rank by the likeliest error (tide) or by per-image mAP.
        isOptional: true
        parameterType: STRING
      secret:
        defaultValue: mlpipeline-minio-artifact
        description: The Secret that holds its accesskey and secretkey.
        isOptional: true
        parameterType: STRING
      seed:
        defaultValue: 0.0
        description: The same seed gives the same result.
        isOptional: true
        parameterType: NUMBER_INTEGER
      shards:
        defaultValue: 2.0
        description: Pods that share the backbone pass.
        isOptional: true
        parameterType: NUMBER_INTEGER
      threshold:
        defaultValue: 0.5
        description: The probability that makes a finding.
        isOptional: true
        parameterType: NUMBER_DOUBLE
      tune_blocks:
        defaultValue: 0.0
        description: Train the backbone's last blocks too. Meant for a GPU.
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
        exec-embed:
          secretAsEnv:
          - keyToEnv:
            - envVar: AWS_ACCESS_KEY_ID
              secretKey: accesskey
            - envVar: AWS_SECRET_ACCESS_KEY
              secretKey: secretkey
            optional: false
            secretNameParameter:
              componentInputParameter: pipelinechannel--secret
        exec-ingest:
          secretAsEnv:
          - keyToEnv:
            - envVar: AWS_ACCESS_KEY_ID
              secretKey: accesskey
            - envVar: AWS_SECRET_ACCESS_KEY
              secretKey: secretkey
            optional: false
            secretNameParameter:
              componentInputParameter: secret
        exec-predict:
          secretAsEnv:
          - keyToEnv:
            - envVar: AWS_ACCESS_KEY_ID
              secretKey: accesskey
            - envVar: AWS_SECRET_ACCESS_KEY
              secretKey: secretkey
            optional: false
            secretNameParameter:
              componentInputParameter: pipelinechannel--secret
        exec-publish:
          secretAsEnv:
          - keyToEnv:
            - envVar: AWS_ACCESS_KEY_ID
              secretKey: accesskey
            - envVar: AWS_SECRET_ACCESS_KEY
              secretKey: secretkey
            optional: false
            secretNameParameter:
              componentInputParameter: secret
        exec-train-fold:
          secretAsEnv:
          - keyToEnv:
            - envVar: AWS_ACCESS_KEY_ID
              secretKey: accesskey
            - envVar: AWS_SECRET_ACCESS_KEY
              secretKey: secretkey
            optional: false
            secretNameParameter:
              componentInputParameter: pipelinechannel--secret
