name: checkpoint
model_family: nllb
model_config:
  model_dim: 16
  max_seq_len: 64
  vocab_size: 428
  pad_idx: 0
  num_encoder_layers: 2
  num_decoder_layers: 1
  num_encoder_attn_heads: 4
  num_decoder_attn_heads: 2
  ffn_inner_dim: 26
  dropout_p: 0.0
