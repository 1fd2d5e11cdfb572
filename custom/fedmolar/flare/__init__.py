"""Everything that imports NVFlare: the Learner, Executor, controller and job folders."""
