# The source of the paper's 3DBall recipe.
behaviors:
  3DBall:
    trainer_type: sac_transfer
    hyperparameters:
      batch_size: 128
      buffer_size: 200000
      buffer_init_steps: 1000
      learning_rate: 0.001
      learning_rate_schedule: linear
      tau: 0.02
      steps_per_update: 10
      init_entcoef: 0.1
      feature_size: 16
      unit_latent: true
      encoder_layers: 2
      separate_value_net: true
      model_input: product
      predict_return: true
      model_loss: mse
      detach_next: false
      joint_step: true
      model_weight: 10
      model_weight_schedule: linear
    network_settings:
      normalize: true
      hidden_units: 64
    reward_signals:
      extrinsic:
        gamma: 0.98
        strength: 1.0
    max_steps: 48000
    time_horizon: 64
    summary_freq: 12000
