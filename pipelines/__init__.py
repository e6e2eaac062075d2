"""The graphs of the KFP pipelines. `python -m labelmend.pipelines FOLDER` compiles them."""
