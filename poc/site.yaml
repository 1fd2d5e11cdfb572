# This site's own settings. The file is not signed, so change it freely; each job reads it when it starts.
# No job can override it. `fedmolar site KIT` checks it, and prints what would leave the site.

# The table of this site's images and labels: absolute, or relative to this file.
manifest: ""

# The manifest's columns that have titles of your own, as in {patient: MRN}.
columns: {}

# With true, you vouch that every image is another patient's, so the manifest needs no patient column.
one_image_per_patient: false

# The most that may leave: summaries, histograms or cases.
sharing: summaries

# Figures that rest on fewer cases of a class than this are withheld, except at the level `cases`.
min_cases: 5

# Whether a model trained on this site's cases alone may leave, to be scored at the other sites.
share_local_models: false

# With true, the site never trains, and all its cases are test data.
test_only: false

# With true, the site trains only in studies with secure sums.
require_secure_sum: false

# The site joins only a study that you have approved. `fedmolar site KIT` shows those that have asked.
# With false, it joins bounded studies unasked, until its total epsilon is 8.
require_approval: true

# With true and without approval, it joins unbounded studies too. Those can show who your patients are.
allow_unbounded: false

# With a number, the site joins only bounded studies, until all together have spent this epsilon. Nothing overrides it.
max_epsilon: null

# auto, cpu, cuda or cuda:N.
device: auto

# Where the site keeps its log of what it sent, its ledger, reports, models and cache: a folder of their own,
# outside the kit. Without one, it is fedmolar-data/KIT beside the kit.
folder: ""

# Installed models and strategies that a job may name, each as module:name.
allow_imports: []
