"""KFP pipelines: wiring only. `python -m labelmend.pipelines FOLDER` compiles them."""
