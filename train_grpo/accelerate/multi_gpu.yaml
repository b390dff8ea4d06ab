# One machine, one process for each GPU. For another number of GPUs, pass --num_processes.
compute_environment: LOCAL_MACHINE
distributed_type: MULTI_GPU
num_machines: 1
num_processes: 4
gpu_ids: all
