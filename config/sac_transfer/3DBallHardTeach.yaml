# A 3DBall agent teaches one that cannot see velocity. Start it with --initialize-from SOURCE_RUN,
# in a scene that still has the old sensor: --env-args --scene 3DBallHard --teacher-sensor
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
      separate_model_train: true
      teacher_sensors: [VectorSensor]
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
