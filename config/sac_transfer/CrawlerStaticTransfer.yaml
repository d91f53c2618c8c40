# The target that CrawlerStatic.yaml launches: other sensors, stiffer joints, frozen models.
# A starting point: it has not been tuned, nor run to its end.
behaviors:
  CrawlerStatic:
    trainer_type: sac_transfer
    hyperparameters:
      batch_size: 256
      buffer_size: 500000
      buffer_init_steps: 5000
      learning_rate: 0.0003
      tau: 0.005
      steps_per_update: 4
      init_entcoef: 0.2
      feature_size: 64
      encoder_layers: 2
      policy_layers: 1
      value_layers: 2
      forward_layers: 1
      action_layers: -1
      predict_return: true
      reuse_encoder: true
      use_transfer: true
      load_model: true
      train_model: false
    network_settings:
      normalize: true
      hidden_units: 256
    reward_signals:
      extrinsic:
        gamma: 0.99
        strength: 1.0
    max_steps: 1000000
    time_horizon: 256
    summary_freq: 40000
