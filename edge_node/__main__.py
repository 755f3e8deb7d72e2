from edge_node.cli.main import main

main()
