SELECT angarium.openapi()::text
