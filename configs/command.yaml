# A sweep of your own program, under the same profiler as the built-in trainer.
name: my-program

# A list of arguments, never a shell line. It starts in this file's folder.
command: [python, train.py, --lr, "{{ learning_rate }}", --layers, "{{ layers }}", --seed, "{{ seed }}"]

# To get columns in the results, the program appends JSON lines to a file:
#   with open(os.environ["VBSWEEP_METRICS"], "a") as file:
#       print(json.dumps({"epoch": epoch, "accuracy": accuracy}), file=file)

matrix:
  learning_rate: [1e-4, 1e-3]
  layers: [2, 4]

repeats: 2
