SELECT angarium.metrics()
