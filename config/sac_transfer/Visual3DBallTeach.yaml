# A 3DBall agent teaches one that has only a camera. Start it with --initialize-from SOURCE_RUN or
# MODEL.onnx, in a scene that still has the old sensor: --env-args --scene Visual3DBall --teacher-sensor
behaviors:
  Visual3DBall:
    trainer_type: sac_transfer
    hyperparameters:
      batch_size: 64
      buffer_size: 20000
      buffer_init_steps: 1000
      learning_rate: 0.0005
      learning_rate_schedule: linear
      tau: 0.05
      steps_per_update: 20
      init_entcoef: 0.05
      separate_value_net: false
      teacher_sensors: [VectorSensor]
    network_settings:
      normalize: true
      hidden_units: 64
      num_layers: 2
    reward_signals:
      extrinsic:
        gamma: 0.98
    max_steps: 96000
    time_horizon: 64
    summary_freq: 8000
