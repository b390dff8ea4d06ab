# Two machines of 8 GPUs that share the output folder. Run it on each, with --machine_rank and --main_process_ip.
# For other sizes, pass --num_machines, and --num_processes for the total number of GPUs.
compute_environment: LOCAL_MACHINE
distributed_type: MULTI_GPU
num_machines: 2
num_processes: 16
gpu_ids: all
machine_rank: 0
main_process_port: 29500
rdzv_backend: static
same_network: true
