SELECT CASE WHEN angarium_internal.is_original() THEN NULL ELSE angarium_internal.holds_work() END
