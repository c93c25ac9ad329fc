from unity_ggml.cli import main

main(prog_name="unity-ggml")
