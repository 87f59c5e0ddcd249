SELECT angarium.api(NULL, NULL, NULL)::text
