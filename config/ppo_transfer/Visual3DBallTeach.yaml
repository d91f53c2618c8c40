# A 3DBall agent teaches one that has only a camera. Start it with --initialize-from SOURCE_RUN or
# MODEL.onnx, in a scene that still has the old sensor: --env-args --scene Visual3DBall --teacher-sensor
behaviors:
  Visual3DBall:
    trainer_type: ppo_transfer
    hyperparameters:
      batch_size: 128
      buffer_size: 2048
      learning_rate: 0.001
      beta: 0.001
      num_epoch: 3
      teacher_sensors: [VectorSensor]
    network_settings:
      normalize: true
      hidden_units: 64
      num_layers: 2
    reward_signals:
      extrinsic:
        gamma: 0.98
    max_steps: 60000
    time_horizon: 64
    summary_freq: 8000
