# Learns to forage from rays and a small vector. With trainer_type: sac, this is a config for stock ML-Agents.
behaviors:
  Forager:
    trainer_type: sac_transfer
    hyperparameters:
      batch_size: 256
      buffer_size: 100000
      buffer_init_steps: 2000
      learning_rate: 0.002
      learning_rate_schedule: constant
      tau: 0.05
      steps_per_update: 20
      init_entcoef: 0.02
    network_settings:
      normalize: true
      hidden_units: 64
      num_layers: 2
    reward_signals:
      extrinsic:
        gamma: 0.9
        strength: 1.0
    max_steps: 96000
    time_horizon: 100
    summary_freq: 8000
