from affectflow.pipeline.cli import main

main()
