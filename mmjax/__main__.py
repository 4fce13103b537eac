from mmjax._cli import main

main(prog_name="mmjax")
