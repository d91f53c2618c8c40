# Learns to fetch parcels from 41 raw values.
behaviors:
  Courier:
    trainer_type: sac_transfer
    hyperparameters:
      batch_size: 128
      buffer_size: 100000
      buffer_init_steps: 2000
      learning_rate: 0.002
      learning_rate_schedule: constant
      tau: 0.05
      steps_per_update: 10
      init_entcoef: 0.003
      return_steps: 4
    network_settings:
      normalize: false
      hidden_units: 64
      num_layers: 2
    reward_signals:
      extrinsic:
        gamma: 0.9
    max_steps: 48000
    time_horizon: 64
    summary_freq: 8000
