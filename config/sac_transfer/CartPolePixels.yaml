# From scratch: the baseline for CartPolePixelsTransfer.yaml.
behaviors:
  CartPolePixels:
    trainer_type: sac_transfer
    hyperparameters:
      batch_size: 32
      buffer_size: 10000
      buffer_init_steps: 200
      learning_rate: 0.001
      learning_rate_schedule: constant
      tau: 0.05
      steps_per_update: 2
      init_entcoef: 0.1
      feature_size: 16
      unit_latent: true
      separate_policy_train: true
      model_input: per_action
      forward_layers: 0
      predict_return: true
      model_loss: huber
      reuse_encoder: true
      joint_step: true
      separate_model_train: true
    network_settings:
      normalize: true
      hidden_units: 64
    reward_signals:
      extrinsic:
        gamma: 0.98
        strength: 1.0
    max_steps: 8000
    time_horizon: 64
    summary_freq: 500
