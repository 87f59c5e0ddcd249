-- The key file, sealed for this cluster's standbys. It is not dumped.
CREATE TABLE angarium_internal.key_copies (id uuid PRIMARY KEY, server uuid NOT NULL,
                                           sealed bytea NOT NULL);
