SELECT angarium_internal.answer_hook_calls($1)
