SELECT angarium_internal.take_callback_run()
