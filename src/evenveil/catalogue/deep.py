"""Private training of networks, generators of tables, and fair models of images."""

from evenveil.catalogue.shorthand import entries

_PRIVATE = "(ε, δ) for each row or person"
_entry = entries(
    "deep",
    "evenveil.deep",
    {
        "PrivateTrainer": (None, _PRIVATE),
        "PrivateNetworkClassifier": (None, _PRIVATE),
        "GanGenerator": (None, _PRIVATE),
        "privacy_cost": (None, "none"),
        "FairFeatureExtractor": (None, "none"),
        "GeneratedImageClassifier": (None, "none"),
    },
)
_NETWORK = "PrivateNetworkClassifier"

METHODS = (
    _entry(
        "private-trainer",
        "PrivateTrainer",
        "Abadi 2016",
        "DP-SGD and DP-Adam for any torch module, loss and data set, with checkpoints.",
    ),
    _entry("private-network", _NETWORK, "Abadi 2016", "Your torch module as a private classifier."),
    _entry(
        "adaptive-clipping",
        _NETWORK,
        "Andrew 2021",
        "The clipping bound follows the median gradient norm.",
        clipping="adaptive",
    ),
    _entry(
        "class-clipping",
        _NETWORK,
        "after Liu 2020",
        "Classes whose gradients are cut more often get a longer bound.",
        clipping="class",
    ),
    _entry(
        "group-clipping",
        _NETWORK,
        "after Xu 2020",
        "Groups whose gradients are cut more often get a longer bound.",
        clipping="group",
    ),
    _entry(
        "global-scaling",
        _NETWORK,
        "after Esipova 2023",
        "Gradients shrink by one common factor, so their sum keeps its direction.",
        clipping="global",
    ),
    _entry(
        "private-fermi-network",
        _NETWORK,
        "after Lowy 2022",
        "DP-SGD with a penalty on the χ² dependence of decisions on groups.",
        fairness="demographic_parity",
        method="fermi",
    ),
    _entry(
        "private-adversarial-network",
        _NETWORK,
        "after Zhang 2018",
        "DP-SGD against an adversary that guesses the group from the scores.",
        fairness="demographic_parity",
        method="adversary",
    ),
    _entry(
        "privacy-cost",
        "privacy_cost",
        "Bagdasaryan 2019",
        "The accuracy that privacy cost each group, with intervals.",
    ),
    _entry(
        "autoencoder-gan",
        "GanGenerator",
        "after Tantipongpipat 2019",
        "Synthetic tables from a GAN in a private autoencoder's latent space.",
        method="dense",
    ),
    _entry(
        "convolutional-gan",
        "GanGenerator",
        "after Torfi 2022",
        "The same, with a convolutional encoder and critic.",
        method="convolutional",
    ),
    _entry(
        "fair-image-features",
        "FairFeatureExtractor",
        "after Paul 2023",
        "Image features trained against a fairness adversary and a privacy adversary.",
    ),
    _entry(
        "generated-images",
        "GeneratedImageClassifier",
        "after Tian 2022",
        "Trains on balanced generated images, with a fair contrastive loss.",
    ),
)
