from cp_plugins.hooks import hookimpl
@hookimpl
def cp_methods(): return []
