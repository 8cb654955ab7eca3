"""Stable-Baselines3 learns with the given algorithm in one of Gymnasium's environments."""

import sys

import stable_baselines3
from common import plant, print_result

SETTINGS = {
    "PPO": {"env": "CartPole-v1", "n_steps": 64, "batch_size": 32, "n_epochs": 4},
    "SAC": {"env": "Pendulum-v1", "learning_starts": 160, "batch_size": 32, "buffer_size": 1000},
    "DQN": {"env": "CartPole-v1", "learning_starts": 64, "target_update_interval": 32},
}

name = sys.argv[1]
agent = getattr(stable_baselines3, name)(
    "MlpPolicy", **SETTINGS[name], policy_kwargs={"net_arch": [32, 32]}, seed=0, device="cpu"
)
network = {"PPO": "mlp_extractor", "SAC": "actor", "DQN": "q_net"}[name]
plant(getattr(agent.policy, network), lambda: agent.num_timesteps > 170)
agent.learn(192)
print_result(*agent.policy.state_dict().values())
