# The 2020 research branch's target: a new encoder and policy, regularised by the source's frozen models.
# 3DBall.yaml launches it. To start it by itself, add --initialize-from SOURCE_RUN.
behaviors:
  3DBallHard:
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
      hidden_units: 64
    reward_signals:
      extrinsic:
        gamma: 0.98
        strength: 1.0
    max_steps: 48000
    time_horizon: 64
    summary_freq: 12000
