"""Settings of the word-vector classifiers, as fields of `Settings`. No TensorFlow."""

_SHARED: dict[str, object] = {"hidden_size": 200, "batch_size": 128, "schedule": "plateau", "keep": "best"}

PRESETS: dict[str, dict[str, object]] = {
    "bilstm": _SHARED | {"method": "bilstm", "optimizer": "adam", "learning_rate": 2e-3, "dropout": 0.1, "epochs": 10},
    "attention": _SHARED
    | {"method": "attention", "optimizer": "adam", "learning_rate": 1e-3, "dropout": 0.1, "epochs": 10},
    # Table 4.3 of the dissertation.
    "dalli-bilstm": _SHARED
    | {"method": "bilstm", "optimizer": "adam", "learning_rate": 0.01, "dropout": 0.5, "epochs": 1000},
    "dalli-attention": _SHARED
    | {"method": "attention", "optimizer": "adagrad", "learning_rate": 0.1, "dropout": 0.3, "epochs": 1000},
}
