# One machine, one process for each GPU. For another number of GPUs, pass --num_processes.
compute_environment: LOCAL_MACHINE
distributed_type: MULTI_GPU
mixed_precision: bf16
num_machines: 1
num_processes: 4
gpu_ids: all
