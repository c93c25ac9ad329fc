model:
  name: null
  path: nllb/checkpoints/step_300/model
  family: nllb
  arch: null
  config_overrides:
    model_dim: 16
    ffn_inner_dim: 26
    num_encoder_layers: 2
    max_seq_len: 64
    vocab_size: 428
    num_decoder_layers: 1
    dropout_p: 0.0
    num_encoder_attn_heads: 4
    num_decoder_attn_heads: 2
  dtype: float32
  mmap: false
  compile: false
  compile_options:
    fullgraph: false
    dynamic: null
    mode: default
    backend: inductor
    backend_options: null
gang:
  tensor_parallel_size: 1
  timeout: 15
  high_priority: true
trainer:
  data_parallelism: fsdp
  fsdp:
    version: v2
    granularity: layer
    hybrid: false
    reshard_after_forward: true
    fp32_reduce: true
  mixed_precision:
    mode: off
    dtype: bfloat16
  grad_accumulation:
    num_batches: 1
    no_sync: false
  activation_checkpointing:
    mode: off
    every_nth_layer: 1
  max_grad_norm: null
  fp16_loss_scale:
  - 128.0
  - 0.0001
  gc_every_n_steps: 1000
  grad_check: false
  anomaly_detection: false
optimizer:
  name: adamw
  config:
    lr: 0.0
    betas:
    - 0.9
    - 0.999
    eps: 1e-08
    weight_decay: 0.0
    amsgrad: false
    maximize: false
    capturable: false
    differentiable: false
    impl: auto
    groups: []
lr_scheduler:
  name: passthrough
  config: null
regime:
  num_steps: 1
  num_data_epochs: null
  validate_at_start: false
  validate_after_n_steps: 0
  validate_every_n_steps: null
  validate_after_n_data_epochs: 0
  validate_every_n_data_epochs: null
  score_metric: null
  checkpoint_after_n_steps: 0
  checkpoint_every_n_steps: null
  checkpoint_after_n_data_epochs: 0
  checkpoint_every_n_data_epochs: null
  save_model_only: true
  export_hugging_face: false
  keep_last_n_checkpoints: null
  keep_best_n_checkpoints: null
  keep_checkpoint_every_n_steps: null
  publish_metrics_after_n_steps: 0
  publish_metrics_every_n_steps: null
  publish_metrics_after_n_data_epochs: 0
  publish_metrics_every_n_data_epochs: null
common:
  torch:
    num_threads: null
    allow_tf32: true
    fp16_reduced_precision: true
    bf16_reduced_precision: true
    default_sdpa: torch
    compiled_region_activation_memory_budget: 1.0
  metric_recorders:
    tensorboard:
      enabled: false
    wandb:
      enabled: false
      entity: null
      project: null
      run_id: persistent
      run_name: null
      group: null
      job_type: null
      resume_mode: null
  profilers:
    torch:
      enabled: false
      skip_n_steps: 4
      wait_n_steps: 0
      num_warmup_steps: 1
      num_active_steps: 4
      repeat: 1
  assets:
    extra_paths: []
    prev_checkpoint_dir: null
  seed: 2
  debug: false
  cluster: none
  no_sweep_dir: true
  sweep_format: ws_{world_size}.{hash}
tokenizer:
  name: null
  path: tokenizer.model
  family: nllb
  config_overrides:
    langs:
    - eng
    - fra
    - deu
    - spa
    default_lang: deu
