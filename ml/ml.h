// Classical machine learning, in scikit-learn's manner.
#pragma once

#include <reel/ml/kmeans.h>
#include <reel/ml/pca.h>
