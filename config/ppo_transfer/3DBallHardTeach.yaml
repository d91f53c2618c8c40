# A 3DBall agent teaches one that cannot see velocity. Start it with --initialize-from SOURCE_RUN,
# in a scene that still has the old sensor: --env-args --scene 3DBallHard --teacher-sensor
behaviors:
  3DBallHard:
    trainer_type: ppo_transfer
    hyperparameters:
      batch_size: 256
      buffer_size: 2048
      learning_rate: 0.001
      learning_rate_schedule: linear
      beta: 0.001
      epsilon: 0.2
      lambd: 0.95
      num_epoch: 6
      feature_size: 16
      encoder_layers: 2
      policy_layers: 0
      value_layers: 2
      separate_value_net: true
      forward_layers: 1
      action_layers: -1
      predict_return: true
      reuse_encoder: true
      model_weight: 0.1
      teacher_sensors: [VectorSensor]
    network_settings:
      normalize: true
      hidden_units: 64
    reward_signals:
      extrinsic:
        gamma: 0.98
        strength: 1.0
    max_steps: 72000
    time_horizon: 64
    summary_freq: 12000
