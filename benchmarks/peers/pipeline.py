"""The model that the peer servers serve. Each runs this in its own virtualenv: `pipeline.py DATA.npz OUT.joblib`."""

import sys

import joblib
import numpy as np
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

if __name__ == "__main__":
    data = np.load(sys.argv[1])
    joblib.dump(make_pipeline(StandardScaler(), KNeighborsClassifier(39)).fit(data["x"], data["y"]), sys.argv[2])
