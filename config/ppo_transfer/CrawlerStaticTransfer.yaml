# The target that CrawlerStatic.yaml launches: other sensors, stiffer joints, frozen models.
# A starting point: it has not been tuned, nor run to its end.
behaviors:
  CrawlerStatic:
    trainer_type: ppo_transfer
    hyperparameters:
      batch_size: 512
      buffer_size: 8192
      learning_rate: 0.0003
      beta: 0.001
      num_epoch: 5
      feature_size: 32
      encoder_layers: 2
      policy_layers: 1
      value_layers: 2
      separate_value_net: true
      forward_layers: 1
      action_layers: -1
      predict_return: true
      reuse_encoder: true
      use_transfer: true
      load_model: true
      train_model: false
    network_settings:
      normalize: true
      hidden_units: 128
    reward_signals:
      extrinsic:
        gamma: 0.99
        strength: 1.0
    max_steps: 2000000
    time_horizon: 256
    summary_freq: 40000
