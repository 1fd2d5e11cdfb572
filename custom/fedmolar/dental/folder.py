from importlib import import_module


def AnnotatedFolder(folder, format_name):
    return format_name


def crop_folder(folder, out, source, labels=None):
    return import_module("fedmolar.api.crop").crop(folder, out, annotation_format=source, labels=labels)
