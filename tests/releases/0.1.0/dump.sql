--
-- PostgreSQL database dump
--

\restrict 8nJCLZCwOP0J099OMeVTlXcPaFhJNQqFTiYoxGcBsDyjEqBq8PUJFGs4zKidNox

-- Dumped from database version 15.20 (Debian 15.20-0+deb12u1)
-- Dumped by pg_dump version 15.20 (Debian 15.20-0+deb12u1)

SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;

--
-- Name: angarium; Type: SCHEMA; Schema: -; Owner: postgres
--

CREATE SCHEMA angarium;


ALTER SCHEMA angarium OWNER TO postgres;

--
-- Name: SCHEMA angarium; Type: COMMENT; Schema: -; Owner: postgres
--

COMMENT ON SCHEMA angarium IS 'Webhooks inside PostgreSQL.';


--
-- Name: angarium; Type: EXTENSION; Schema: -; Owner: -
--

CREATE EXTENSION IF NOT EXISTS angarium WITH SCHEMA angarium;


--
-- Name: EXTENSION angarium; Type: COMMENT; Schema: -; Owner: 
--

COMMENT ON EXTENSION angarium IS 'send signed, retried and logged webhooks from SQL';


--
-- Name: fails(jsonb); Type: FUNCTION; Schema: public; Owner: postgres
--

CREATE FUNCTION public.fails(event jsonb) RETURNS void
    LANGUAGE plpgsql
    AS $$ BEGIN RAISE 'no'; END $$;


ALTER FUNCTION public.fails(event jsonb) OWNER TO postgres;

--
-- Name: yes(text); Type: FUNCTION; Schema: public; Owner: postgres
--

CREATE FUNCTION public.yes(text) RETURNS boolean
    LANGUAGE sql
    RETURN true;


ALTER FUNCTION public.yes(text) OWNER TO postgres;

--
-- Name: open_deliveries; Type: VIEW; Schema: public; Owner: postgres
--

CREATE VIEW public.open_deliveries AS
 SELECT deliveries.id,
    deliveries.owner,
    deliveries.endpoint_id,
    deliveries.event_id,
    deliveries.event,
    deliveries.state,
    deliveries.held,
    deliveries.attempt_count,
    deliveries.next_attempt_at,
    deliveries.last_attempt_at,
    deliveries.created_at,
    deliveries.updated_at
   FROM angarium.deliveries
  WHERE (deliveries.state = 'pending'::text);


ALTER TABLE public.open_deliveries OWNER TO postgres;

SET default_tablespace = '';

SET default_table_access_method = heap;

--
-- Name: orders; Type: TABLE; Schema: public; Owner: postgres
--

CREATE TABLE public.orders (
    id integer NOT NULL,
    account integer,
    note character varying(10),
    card text
);


ALTER TABLE public.orders OWNER TO postgres;

--
-- Name: tokens; Type: TABLE; Schema: public; Owner: postgres
--

CREATE TABLE public.tokens (
    token text
);


ALTER TABLE public.tokens OWNER TO postgres;

--
-- Data for Name: attempts; Type: TABLE DATA; Schema: angarium_internal; Owner: postgres
--

COPY angarium_internal.attempts (id, delivery_id, endpoint_id, created_at, duration, attempt, response_code, forced, owner, event, outcome, response_body, error) FROM stdin;
01a2e09c-07f4-73a3-8b79-08f57c2bdced	01a2e09c-07db-7097-98b1-e29326504062	01a2e09c-07d5-7783-9ce4-a5da9d66a2bf	2027-01-04 12:10:51.764031+00	0.001985	1	200	t	42	angarium.ping	delivered	ok	\N
\.


--
-- Data for Name: callback_runs; Type: TABLE DATA; Schema: angarium_internal; Owner: postgres
--

COPY angarium_internal.callback_runs (id, created_at, failed_at, tries, owner, name, handler, argument, error) FROM stdin;
01a2e09c-0808-739f-af84-613d7eb9ef40	2027-01-04 12:10:51.784606+00	2027-01-04 12:10:51.797696+00	1	42	endpoint_verified	(public.fails,postgres,postgres,"""$user"", public, public, pg_temp")	{"id": "01a2e09c-07d5-7783-9ce4-a5da9d66a2bf", "url": "http://127.0.0.1:33941/", "name": null, "owner": "42", "filter": "($.\\"new\\".\\"id\\" > 0)", "signer": null, "status": "enabled", "signing": null, "callback": "endpoint_verified", "envelope": "angarium", "retry_on": "all", "token_url": null, "created_at": "2027-01-04T12:10:51.735281+00:00", "public_key": null, "rate_limit": null, "updated_at": "2027-01-04T12:10:51.781915+00:00", "endpoint_id": "01a2e09c-07d5-7783-9ce4-a5da9d66a2bf", "http_timeout": null, "open_timeout": null, "header_source": null, "retry_schedule": null, "max_concurrency": null, "allowed_networks": [], "status_changed_at": "2027-01-04T12:10:51.781915+00:00", "subscribed_events": ["*"], "consecutive_failures": 0, "allow_private_network": true, "has_client_certificate": false}	public.fails failed: no
\.


--
-- Data for Name: callbacks; Type: TABLE DATA; Schema: angarium_internal; Owner: postgres
--

COPY angarium_internal.callbacks (name, function, handler) FROM stdin;
endpoint_verified	public.fails	(public.fails,postgres,postgres,"""$user"", public, public, pg_temp")
\.


--
-- Data for Name: copied_from; Type: TABLE DATA; Schema: angarium_internal; Owner: postgres
--

COPY angarium_internal.copied_from (id) FROM stdin;
01a2e09c-07d8-7071-b1ba-e1b48398cf45
\.


--
-- Data for Name: endpoints; Type: TABLE DATA; Schema: angarium_internal; Owner: postgres
--

COPY angarium_internal.endpoints (id, owner, name, url, status, one_off, subscribed_events, filter, filter_selects, allow_private_network, allowed_networks, envelope, retry_on, retry_schedule, max_concurrency, rate_limit, open_timeout, http_timeout, signing, signer, header_source, sealed_secret, public_key, retired_secrets, retired_until, sealed_credentials, sealed_headers, sealed_certificate, sealed_oauth, token_url, consecutive_failures, status_changed_at, created_at, updated_at) FROM stdin;
01a2e09c-07d5-7783-9ce4-a5da9d66a2bf	42	\N	http://127.0.0.1:33941/	enabled	f	{*}	($."new"."id" > 0)	f	t	{}	angarium	all	\N	\N	\N	\N	\N	\N	\N	\N	\\x01868be4dbd437f0d9afa151de37139896b5a16e4895a5d21124f4501624ca34affcf6cef18644d451fd106ab31aefe2462c614e61c532f3d1f5bd26a77c84ab2703b0a30befc38ea4a117	\N	{}	{}	\N	\\x01868be4dbd437f0d9b99f4afef510e75c57a9746df300814348f5c895d10c1a0e384009a731c86b6ce674c7bc62ed44883768f30fd92c5a1a515034c9ff74	\N	\N	\N	0	2027-01-04 12:10:51.781915+00	2027-01-04 12:10:51.735281+00	2027-01-04 12:10:51.781915+00
\.


--
-- Data for Name: event_types; Type: TABLE DATA; Schema: angarium_internal; Owner: postgres
--

COPY angarium_internal.event_types (name, description, wire_type, schema, revision, updated_at) FROM stdin;
order.created	\N	\N	true	01a2e09c-07d1-73d0-ba49-0a61fdfa351e	2027-01-04 12:10:51.729394+00
\.


--
-- Data for Name: events; Type: TABLE DATA; Schema: angarium_internal; Owner: postgres
--

COPY angarium_internal.events (id, created_at, deliver_at, ordinal, delivery_count, payload_bytes, owner, name, wire_type, idempotency_key, ordering_key, payload) FROM stdin;
01a2e09c-07da-7670-8e92-9091a1b2a9e2	2027-01-04 12:10:51.738496+00	\N	\N	0	37	42	test	\N	first	\N	{"new": {"id": 1}, "text": "\\t\\\\ é"}
01a2e09c-07db-7097-98b1-e292a6138c60	2027-01-04 12:10:51.739511+00	\N	\N	1	2	42	angarium.ping	\N	\N	\N	{}
01a2e09c-0834-711b-851f-d7b5d7ce6610	2027-01-04 12:10:51.828431+00	\N	1	1	30	42	order.created	\N	\N	42	{"new":{"id":1,"note":"note"}}
01a2e09c-0834-711b-851f-d7b7f18ff8f1	2027-01-04 12:10:51.828615+00	\N	2	1	30	42	order.created	\N	\N	42	{"new":{"id":2,"note":"note"}}
01a2e09c-0834-711b-851f-d7b93ee809b8	2027-01-04 12:10:51.82864+00	\N	3	1	30	42	order.created	\N	\N	42	{"new":{"id":3,"note":"note"}}
01a2e09c-0834-711b-851f-d7bbe60ec33d	2027-01-04 12:10:51.82866+00	\N	4	1	30	42	order.created	\N	\N	42	{"new":{"id":4,"note":"note"}}
01a2e09c-0834-711b-851f-d7bd69aca806	2027-01-04 12:10:51.828677+00	\N	5	1	30	42	order.created	\N	\N	42	{"new":{"id":5,"note":"note"}}
01a2e09c-0834-711b-851f-d7bfa5b8dace	2027-01-04 12:10:51.828693+00	\N	6	1	30	42	order.created	\N	\N	42	{"new":{"id":6,"note":"note"}}
01a2e09c-0834-711b-851f-d7c14379527d	2027-01-04 12:10:51.828712+00	\N	7	1	30	42	order.created	\N	\N	42	{"new":{"id":7,"note":"note"}}
01a2e09c-0834-711b-851f-d7c3f9457ab6	2027-01-04 12:10:51.828729+00	\N	8	1	30	42	order.created	\N	\N	42	{"new":{"id":8,"note":"note"}}
01a2e09c-0834-711b-851f-d7c50a41772a	2027-01-04 12:10:51.828745+00	\N	9	1	30	42	order.created	\N	\N	42	{"new":{"id":9,"note":"note"}}
01a2e09c-0834-711b-851f-d7c70429c781	2027-01-04 12:10:51.828762+00	\N	10	1	31	42	order.created	\N	\N	42	{"new":{"id":10,"note":"note"}}
01a2e09c-0834-711b-851f-d7c93e6aa046	2027-01-04 12:10:51.82878+00	\N	11	1	31	42	order.created	\N	\N	42	{"new":{"id":11,"note":"note"}}
01a2e09c-0834-711b-851f-d7cbef0b2c4a	2027-01-04 12:10:51.828796+00	\N	12	1	31	42	order.created	\N	\N	42	{"new":{"id":12,"note":"note"}}
01a2e09c-0834-711b-851f-d7cdc0b1905d	2027-01-04 12:10:51.828812+00	\N	13	1	31	42	order.created	\N	\N	42	{"new":{"id":13,"note":"note"}}
01a2e09c-0834-711b-851f-d7cfcab29df1	2027-01-04 12:10:51.828827+00	\N	14	1	31	42	order.created	\N	\N	42	{"new":{"id":14,"note":"note"}}
01a2e09c-0834-711b-851f-d7d1f18638bf	2027-01-04 12:10:51.828845+00	\N	15	1	31	42	order.created	\N	\N	42	{"new":{"id":15,"note":"note"}}
01a2e09c-0834-711b-851f-d7d3295b2be0	2027-01-04 12:10:51.828861+00	\N	16	1	31	42	order.created	\N	\N	42	{"new":{"id":16,"note":"note"}}
01a2e09c-0834-711b-851f-d7d59f60254d	2027-01-04 12:10:51.828877+00	\N	17	1	31	42	order.created	\N	\N	42	{"new":{"id":17,"note":"note"}}
01a2e09c-0834-711b-851f-d7d7f78c7fe6	2027-01-04 12:10:51.828892+00	\N	18	1	31	42	order.created	\N	\N	42	{"new":{"id":18,"note":"note"}}
01a2e09c-0834-711b-851f-d7d9ad8a3fb9	2027-01-04 12:10:51.828908+00	\N	19	1	31	42	order.created	\N	\N	42	{"new":{"id":19,"note":"note"}}
01a2e09c-0834-711b-851f-d7dbca83098d	2027-01-04 12:10:51.828926+00	\N	20	1	31	42	order.created	\N	\N	42	{"new":{"id":20,"note":"note"}}
\.


--
-- Data for Name: finished; Type: TABLE DATA; Schema: angarium_internal; Owner: postgres
--

COPY angarium_internal.finished (id, endpoint_id, event_id, created_at, updated_at, last_attempt_at, attempt_count, withdrawn, owner, event, state) FROM stdin;
01a2e09c-07db-7097-98b1-e29326504062	01a2e09c-07d5-7783-9ce4-a5da9d66a2bf	01a2e09c-07db-7097-98b1-e292a6138c60	2027-01-04 12:10:51.739511+00	2027-01-04 12:10:51.764079+00	2027-01-04 12:10:51.764031+00	1	f	42	angarium.ping	succeeded
\.


--
-- Data for Name: idempotency_keys; Type: TABLE DATA; Schema: angarium_internal; Owner: postgres
--

COPY angarium_internal.idempotency_keys (event_id, owner, key) FROM stdin;
01a2e09c-07da-7670-8e92-9091a1b2a9e2	42	first
\.


--
-- Data for Name: inbox; Type: TABLE DATA; Schema: angarium_internal; Owner: postgres
--

COPY angarium_internal.inbox (id, source_id, received_at, handled_at, attempt_count, owner, source, state, key, message_id, url, error, headers, body, payload) FROM stdin;
01a2e09c-07e3-77a7-bdf1-7bb9ac6bf949	01a2e09c-07dc-74b9-9773-316440a208e1	2027-01-04 12:10:51.747275+00	\N	1	(application)	in	pending	a	1	\N	public.fails failed: no	{"stripe-signature": "t=1799064651,v1=074c7a9d3c851b28c6f0952d4be84e15d41b9e7321cb5e608a8e02b74e2ffd00"}	\\x7b226964223a202231222c202274797065223a202261227d	{"id": "1", "type": "a"}
\.


--
-- Data for Name: inbox_queue; Type: TABLE DATA; Schema: angarium_internal; Owner: postgres
--

COPY angarium_internal.inbox_queue (id, source_id, due_at, failures, tries, owner) FROM stdin;
01a2e09c-07e3-77a7-bdf1-7bb9ac6bf949	01a2e09c-07dc-74b9-9773-316440a208e1	2028-01-25 12:01:13.72746+00	1	0	(application)
\.


--
-- Data for Name: missed; Type: TABLE DATA; Schema: angarium_internal; Owner: postgres
--

COPY angarium_internal.missed (endpoint_id, event_id, owner) FROM stdin;
01a2e09c-07d5-7783-9ce4-a5da9d66a2bf	01a2e09c-07da-7670-8e92-9091a1b2a9e2	42
\.


--
-- Data for Name: queue; Type: TABLE DATA; Schema: angarium_internal; Owner: postgres
--

COPY angarium_internal.queue (id, endpoint_id, event_id, due_at, queued_by, created_at, updated_at, payload_bytes, attempt_count, scheduled, forced, canceled, restart, owner, event, last_attempt_at, claimed_by, claimed_at, ordinal, ordering_key) FROM stdin;
01a2e09c-0834-711b-851f-d7b6e8d91a48	01a2e09c-07d5-7783-9ce4-a5da9d66a2bf	01a2e09c-0834-711b-851f-d7b5d7ce6610	2027-01-04 12:10:51.828431+00	747	2027-01-04 12:10:51.828431+00	2027-01-04 12:10:51.828431+00	30	0	f	f	f	f	42	order.created	\N	\N	\N	1	42
01a2e09c-0834-711b-851f-d7b8c55efdcb	01a2e09c-07d5-7783-9ce4-a5da9d66a2bf	01a2e09c-0834-711b-851f-d7b7f18ff8f1	2027-01-04 12:10:51.828615+00	747	2027-01-04 12:10:51.828615+00	2027-01-04 12:10:51.828615+00	30	0	f	f	f	f	42	order.created	\N	\N	\N	2	42
01a2e09c-0834-711b-851f-d7ba8a089cc7	01a2e09c-07d5-7783-9ce4-a5da9d66a2bf	01a2e09c-0834-711b-851f-d7b93ee809b8	2027-01-04 12:10:51.82864+00	747	2027-01-04 12:10:51.82864+00	2027-01-04 12:10:51.82864+00	30	0	f	f	f	f	42	order.created	\N	\N	\N	3	42
01a2e09c-0834-711b-851f-d7bce8792879	01a2e09c-07d5-7783-9ce4-a5da9d66a2bf	01a2e09c-0834-711b-851f-d7bbe60ec33d	2027-01-04 12:10:51.82866+00	747	2027-01-04 12:10:51.82866+00	2027-01-04 12:10:51.82866+00	30	0	f	f	f	f	42	order.created	\N	\N	\N	4	42
01a2e09c-0834-711b-851f-d7be08b45735	01a2e09c-07d5-7783-9ce4-a5da9d66a2bf	01a2e09c-0834-711b-851f-d7bd69aca806	2027-01-04 12:10:51.828677+00	747	2027-01-04 12:10:51.828677+00	2027-01-04 12:10:51.828677+00	30	0	f	f	f	f	42	order.created	\N	\N	\N	5	42
01a2e09c-0834-711b-851f-d7c0837d3b63	01a2e09c-07d5-7783-9ce4-a5da9d66a2bf	01a2e09c-0834-711b-851f-d7bfa5b8dace	2027-01-04 12:10:51.828693+00	747	2027-01-04 12:10:51.828693+00	2027-01-04 12:10:51.828693+00	30	0	f	f	f	f	42	order.created	\N	\N	\N	6	42
01a2e09c-0834-711b-851f-d7c2eaf36fd9	01a2e09c-07d5-7783-9ce4-a5da9d66a2bf	01a2e09c-0834-711b-851f-d7c14379527d	2027-01-04 12:10:51.828712+00	747	2027-01-04 12:10:51.828712+00	2027-01-04 12:10:51.828712+00	30	0	f	f	f	f	42	order.created	\N	\N	\N	7	42
01a2e09c-0834-711b-851f-d7c4fc9d2005	01a2e09c-07d5-7783-9ce4-a5da9d66a2bf	01a2e09c-0834-711b-851f-d7c3f9457ab6	2027-01-04 12:10:51.828729+00	747	2027-01-04 12:10:51.828729+00	2027-01-04 12:10:51.828729+00	30	0	f	f	f	f	42	order.created	\N	\N	\N	8	42
01a2e09c-0834-711b-851f-d7c695e6013d	01a2e09c-07d5-7783-9ce4-a5da9d66a2bf	01a2e09c-0834-711b-851f-d7c50a41772a	2027-01-04 12:10:51.828745+00	747	2027-01-04 12:10:51.828745+00	2027-01-04 12:10:51.828745+00	30	0	f	f	f	f	42	order.created	\N	\N	\N	9	42
01a2e09c-0834-711b-851f-d7c8ce540e83	01a2e09c-07d5-7783-9ce4-a5da9d66a2bf	01a2e09c-0834-711b-851f-d7c70429c781	2027-01-04 12:10:51.828762+00	747	2027-01-04 12:10:51.828762+00	2027-01-04 12:10:51.828762+00	31	0	f	f	f	f	42	order.created	\N	\N	\N	10	42
01a2e09c-0834-711b-851f-d7caff359cba	01a2e09c-07d5-7783-9ce4-a5da9d66a2bf	01a2e09c-0834-711b-851f-d7c93e6aa046	2027-01-04 12:10:51.82878+00	747	2027-01-04 12:10:51.82878+00	2027-01-04 12:10:51.82878+00	31	0	f	f	f	f	42	order.created	\N	\N	\N	11	42
01a2e09c-0834-711b-851f-d7cce64b3dca	01a2e09c-07d5-7783-9ce4-a5da9d66a2bf	01a2e09c-0834-711b-851f-d7cbef0b2c4a	2027-01-04 12:10:51.828796+00	747	2027-01-04 12:10:51.828796+00	2027-01-04 12:10:51.828796+00	31	0	f	f	f	f	42	order.created	\N	\N	\N	12	42
01a2e09c-0834-711b-851f-d7ce8b3f532f	01a2e09c-07d5-7783-9ce4-a5da9d66a2bf	01a2e09c-0834-711b-851f-d7cdc0b1905d	2027-01-04 12:10:51.828812+00	747	2027-01-04 12:10:51.828812+00	2027-01-04 12:10:51.828812+00	31	0	f	f	f	f	42	order.created	\N	\N	\N	13	42
01a2e09c-0834-711b-851f-d7d0dd1dfeeb	01a2e09c-07d5-7783-9ce4-a5da9d66a2bf	01a2e09c-0834-711b-851f-d7cfcab29df1	2027-01-04 12:10:51.828827+00	747	2027-01-04 12:10:51.828827+00	2027-01-04 12:10:51.828827+00	31	0	f	f	f	f	42	order.created	\N	\N	\N	14	42
01a2e09c-0834-711b-851f-d7d254577ab1	01a2e09c-07d5-7783-9ce4-a5da9d66a2bf	01a2e09c-0834-711b-851f-d7d1f18638bf	2027-01-04 12:10:51.828845+00	747	2027-01-04 12:10:51.828845+00	2027-01-04 12:10:51.828845+00	31	0	f	f	f	f	42	order.created	\N	\N	\N	15	42
01a2e09c-0834-711b-851f-d7d4b72dd0bb	01a2e09c-07d5-7783-9ce4-a5da9d66a2bf	01a2e09c-0834-711b-851f-d7d3295b2be0	2027-01-04 12:10:51.828861+00	747	2027-01-04 12:10:51.828861+00	2027-01-04 12:10:51.828861+00	31	0	f	f	f	f	42	order.created	\N	\N	\N	16	42
01a2e09c-0834-711b-851f-d7d6eb2d84b1	01a2e09c-07d5-7783-9ce4-a5da9d66a2bf	01a2e09c-0834-711b-851f-d7d59f60254d	2027-01-04 12:10:51.828877+00	747	2027-01-04 12:10:51.828877+00	2027-01-04 12:10:51.828877+00	31	0	f	f	f	f	42	order.created	\N	\N	\N	17	42
01a2e09c-0834-711b-851f-d7d8bfbade69	01a2e09c-07d5-7783-9ce4-a5da9d66a2bf	01a2e09c-0834-711b-851f-d7d7f78c7fe6	2027-01-04 12:10:51.828892+00	747	2027-01-04 12:10:51.828892+00	2027-01-04 12:10:51.828892+00	31	0	f	f	f	f	42	order.created	\N	\N	\N	18	42
01a2e09c-0834-711b-851f-d7da91356a76	01a2e09c-07d5-7783-9ce4-a5da9d66a2bf	01a2e09c-0834-711b-851f-d7d9ad8a3fb9	2027-01-04 12:10:51.828908+00	747	2027-01-04 12:10:51.828908+00	2027-01-04 12:10:51.828908+00	31	0	f	f	f	f	42	order.created	\N	\N	\N	19	42
01a2e09c-0834-711b-851f-d7dcec303730	01a2e09c-07d5-7783-9ce4-a5da9d66a2bf	01a2e09c-0834-711b-851f-d7dbca83098d	2027-01-04 12:10:51.828926+00	747	2027-01-04 12:10:51.828926+00	2027-01-04 12:10:51.828926+00	31	0	f	f	f	f	42	order.created	\N	\N	\N	20	42
\.


--
-- Data for Name: routes; Type: TABLE DATA; Schema: angarium_internal; Owner: postgres
--

COPY angarium_internal.routes (source_id, owner, key, mode, handler, by_convention, via, arguments) FROM stdin;
01a2e09c-07dc-74b9-9773-316440a208e1	(application)	*	\N	(public.fails,postgres,postgres,"""$user"", public, public, pg_temp")	f	\N	\N
\.


--
-- Data for Name: sources; Type: TABLE DATA; Schema: angarium_internal; Owner: postgres
--

COPY angarium_internal.sources (id, name, owner, parent_id, revision, verify, options, functions, sealed_secret, retired_secrets, retired_until, sealed_token, created_at, updated_at) FROM stdin;
01a2e09c-07dc-74b9-9773-316440a208e1	in	(application)	\N	01a2e09c-07df-7197-a4b3-79d704cebf68	stripe	{"retry_schedule": "366d"}	{}	\\x01868be4dbd437f0d925a2e4e21a9c99f9409e68e0125066ed15322c9d81e3312552705c28fec8fe250cc99a51c97cdae02e56974c6727e3a17e691d91fd25	{}	{}	\N	2027-01-04 12:10:51.741202+00	2027-01-04 12:10:51.741202+00
\.


--
-- Data for Name: tokens; Type: TABLE DATA; Schema: angarium_internal; Owner: postgres
--

COPY angarium_internal.tokens (id, created_at, expires_at, create_unverified, hash, owner, name, owners, actions, attributes) FROM stdin;
01a2e09c-07cb-7679-b5f9-bf6546666a23	2027-01-04 12:10:51.723379+00	2126-01-04 12:10:51.723379+00	t	\\x9cba3a92803e8cc2c8bce5db4dcf985b5a2300f4a651e9954e8f610ba3eb97be	42	\N	{42}	{index,show,create,update,destroy,rotate_secret,pause,enable,verify,ping,redeliver,replay}	{}
\.


--
-- Data for Name: url_predicate; Type: TABLE DATA; Schema: angarium_internal; Owner: postgres
--

COPY angarium_internal.url_predicate (only_row, handler) FROM stdin;
t	(public.yes,postgres,postgres,"""$user"", public, public, pg_temp")
\.


--
-- Data for Name: orders; Type: TABLE DATA; Schema: public; Owner: postgres
--

COPY public.orders (id, account, note, card) FROM stdin;
1	42	note	hidden
2	42	note	hidden
3	42	note	hidden
4	42	note	hidden
5	42	note	hidden
6	42	note	hidden
7	42	note	hidden
8	42	note	hidden
9	42	note	hidden
10	42	note	hidden
11	42	note	hidden
12	42	note	hidden
13	42	note	hidden
14	42	note	hidden
15	42	note	hidden
16	42	note	hidden
17	42	note	hidden
18	42	note	hidden
19	42	note	hidden
20	42	note	hidden
\.


--
-- Data for Name: tokens; Type: TABLE DATA; Schema: public; Owner: postgres
--

COPY public.tokens (token) FROM stdin;
whtk_e20e3f9e067612e069ff028ea7b332619797467a9d406bd58b6de257678e0280
\.


--
-- Name: orders orders_pkey; Type: CONSTRAINT; Schema: public; Owner: postgres
--

ALTER TABLE ONLY public.orders
    ADD CONSTRAINT orders_pkey PRIMARY KEY (id);


--
-- Name: orders angarium_watch; Type: TRIGGER; Schema: public; Owner: postgres
--

CREATE TRIGGER angarium_watch AFTER INSERT OR DELETE OR UPDATE ON public.orders FOR EACH ROW EXECUTE FUNCTION angarium_internal.on_watched_write('order', '3', '3', 'id', 'note');

ALTER TABLE public.orders ENABLE ALWAYS TRIGGER angarium_watch;


--
-- Name: orders angarium_watch_columns; Type: TRIGGER; Schema: public; Owner: postgres
--

CREATE TRIGGER angarium_watch_columns AFTER UPDATE OF id, note, account ON public.orders FOR EACH ROW WHEN (false) EXECUTE FUNCTION angarium_internal.on_watched_write();


--
-- Name: SCHEMA angarium_internal; Type: ACL; Schema: -; Owner: postgres
--

GRANT USAGE ON SCHEMA angarium_internal TO backup;


--
-- Name: FUNCTION api(token text, method text, path text, body bytea); Type: ACL; Schema: angarium; Owner: postgres
--

GRANT ALL ON FUNCTION angarium.api(token text, method text, path text, body bytea) TO support;
GRANT ALL ON FUNCTION angarium.api(token text, method text, path text, body bytea) TO backup;


--
-- Name: FUNCTION cancel(delivery uuid); Type: ACL; Schema: angarium; Owner: postgres
--

GRANT ALL ON FUNCTION angarium.cancel(delivery uuid) TO support;
GRANT ALL ON FUNCTION angarium.cancel(delivery uuid) TO backup;


--
-- Name: FUNCTION create_endpoint(url text, subscribed_events text[], owner anycompatible, name text, status text, custom_headers jsonb, allow_private_network boolean, allowed_networks text[], secret text, signing jsonb, envelope text, retry_schedule text, retry_on text, max_concurrency integer, rate_limit double precision, filter jsonpath, open_timeout interval, http_timeout interval, signer regproc, header_source regproc, client_certificate text, oauth jsonb, OUT id uuid, OUT signing_secret text); Type: ACL; Schema: angarium; Owner: postgres
--

GRANT ALL ON FUNCTION angarium.create_endpoint(url text, subscribed_events text[], owner anycompatible, name text, status text, custom_headers jsonb, allow_private_network boolean, allowed_networks text[], secret text, signing jsonb, envelope text, retry_schedule text, retry_on text, max_concurrency integer, rate_limit double precision, filter jsonpath, open_timeout interval, http_timeout interval, signer regproc, header_source regproc, client_certificate text, oauth jsonb, OUT id uuid, OUT signing_secret text) TO support;
GRANT ALL ON FUNCTION angarium.create_endpoint(url text, subscribed_events text[], owner anycompatible, name text, status text, custom_headers jsonb, allow_private_network boolean, allowed_networks text[], secret text, signing jsonb, envelope text, retry_schedule text, retry_on text, max_concurrency integer, rate_limit double precision, filter jsonpath, open_timeout interval, http_timeout interval, signer regproc, header_source regproc, client_certificate text, oauth jsonb, OUT id uuid, OUT signing_secret text) TO backup;


--
-- Name: FUNCTION create_source(name text, verify text, secret text, owner anycompatible, options jsonb, parent text); Type: ACL; Schema: angarium; Owner: postgres
--

GRANT ALL ON FUNCTION angarium.create_source(name text, verify text, secret text, owner anycompatible, options jsonb, parent text) TO support;
GRANT ALL ON FUNCTION angarium.create_source(name text, verify text, secret text, owner anycompatible, options jsonb, parent text) TO backup;


--
-- Name: FUNCTION create_token(owner anycompatible, expires_in interval, name text, owners text[], actions jsonb, create_unverified boolean, permit_allow_private_network boolean, permit_allowed_networks boolean, permit_filter boolean, permit_rate_limit boolean); Type: ACL; Schema: angarium; Owner: postgres
--

GRANT ALL ON FUNCTION angarium.create_token(owner anycompatible, expires_in interval, name text, owners text[], actions jsonb, create_unverified boolean, permit_allow_private_network boolean, permit_allowed_networks boolean, permit_filter boolean, permit_rate_limit boolean) TO support;
GRANT ALL ON FUNCTION angarium.create_token(owner anycompatible, expires_in interval, name text, owners text[], actions jsonb, create_unverified boolean, permit_allow_private_network boolean, permit_allowed_networks boolean, permit_filter boolean, permit_rate_limit boolean) TO backup;


--
-- Name: FUNCTION decline(reason text); Type: ACL; Schema: angarium; Owner: postgres
--

GRANT ALL ON FUNCTION angarium.decline(reason text) TO support;
GRANT ALL ON FUNCTION angarium.decline(reason text) TO backup;


--
-- Name: FUNCTION define_event(name text, description text, wire_type text, schema jsonb); Type: ACL; Schema: angarium; Owner: postgres
--

GRANT ALL ON FUNCTION angarium.define_event(name text, description text, wire_type text, schema jsonb) TO support;
GRANT ALL ON FUNCTION angarium.define_event(name text, description text, wire_type text, schema jsonb) TO backup;


--
-- Name: FUNCTION delete_endpoint(id uuid); Type: ACL; Schema: angarium; Owner: postgres
--

GRANT ALL ON FUNCTION angarium.delete_endpoint(id uuid) TO support;
GRANT ALL ON FUNCTION angarium.delete_endpoint(id uuid) TO backup;


--
-- Name: FUNCTION delete_owner(owner anycompatible); Type: ACL; Schema: angarium; Owner: postgres
--

GRANT ALL ON FUNCTION angarium.delete_owner(owner anycompatible) TO backup;


--
-- Name: FUNCTION delete_source(name text); Type: ACL; Schema: angarium; Owner: postgres
--

GRANT ALL ON FUNCTION angarium.delete_source(name text) TO support;
GRANT ALL ON FUNCTION angarium.delete_source(name text) TO backup;


--
-- Name: FUNCTION dispatch(event text, payload json, owner anycompatible, idempotency_key text, deliver_at timestamp with time zone, ordering_key text, endpoints uuid[]); Type: ACL; Schema: angarium; Owner: postgres
--

GRANT ALL ON FUNCTION angarium.dispatch(event text, payload json, owner anycompatible, idempotency_key text, deliver_at timestamp with time zone, ordering_key text, endpoints uuid[]) TO shop;
GRANT ALL ON FUNCTION angarium.dispatch(event text, payload json, owner anycompatible, idempotency_key text, deliver_at timestamp with time zone, ordering_key text, endpoints uuid[]) TO support;
GRANT ALL ON FUNCTION angarium.dispatch(event text, payload json, owner anycompatible, idempotency_key text, deliver_at timestamp with time zone, ordering_key text, endpoints uuid[]) TO backup;


--
-- Name: FUNCTION dispatch(event text, payload jsonb, owner anycompatible, idempotency_key text, deliver_at timestamp with time zone, ordering_key text, endpoints uuid[]); Type: ACL; Schema: angarium; Owner: postgres
--

GRANT ALL ON FUNCTION angarium.dispatch(event text, payload jsonb, owner anycompatible, idempotency_key text, deliver_at timestamp with time zone, ordering_key text, endpoints uuid[]) TO shop;
GRANT ALL ON FUNCTION angarium.dispatch(event text, payload jsonb, owner anycompatible, idempotency_key text, deliver_at timestamp with time zone, ordering_key text, endpoints uuid[]) TO support;
GRANT ALL ON FUNCTION angarium.dispatch(event text, payload jsonb, owner anycompatible, idempotency_key text, deliver_at timestamp with time zone, ordering_key text, endpoints uuid[]) TO backup;


--
-- Name: FUNCTION dispatch(event text, payload text, owner anycompatible, idempotency_key text, deliver_at timestamp with time zone, ordering_key text, endpoints uuid[]); Type: ACL; Schema: angarium; Owner: postgres
--

GRANT ALL ON FUNCTION angarium.dispatch(event text, payload text, owner anycompatible, idempotency_key text, deliver_at timestamp with time zone, ordering_key text, endpoints uuid[]) TO shop;
GRANT ALL ON FUNCTION angarium.dispatch(event text, payload text, owner anycompatible, idempotency_key text, deliver_at timestamp with time zone, ordering_key text, endpoints uuid[]) TO support;
GRANT ALL ON FUNCTION angarium.dispatch(event text, payload text, owner anycompatible, idempotency_key text, deliver_at timestamp with time zone, ordering_key text, endpoints uuid[]) TO backup;


--
-- Name: FUNCTION enable_endpoint(id uuid); Type: ACL; Schema: angarium; Owner: postgres
--

GRANT ALL ON FUNCTION angarium.enable_endpoint(id uuid) TO support;
GRANT ALL ON FUNCTION angarium.enable_endpoint(id uuid) TO backup;


--
-- Name: FUNCTION health(max_delay interval); Type: ACL; Schema: angarium; Owner: postgres
--

GRANT ALL ON FUNCTION angarium.health(max_delay interval) TO support;
GRANT ALL ON FUNCTION angarium.health(max_delay interval) TO backup;


--
-- Name: FUNCTION inbound_counts(); Type: ACL; Schema: angarium_internal; Owner: postgres
--

GRANT ALL ON FUNCTION angarium_internal.inbound_counts() TO support;
GRANT ALL ON FUNCTION angarium_internal.inbound_counts() TO backup;


--
-- Name: TABLE queue; Type: ACL; Schema: angarium_internal; Owner: postgres
--

GRANT SELECT ON TABLE angarium_internal.queue TO backup;


--
-- Name: TABLE sources; Type: ACL; Schema: angarium_internal; Owner: postgres
--

GRANT SELECT ON TABLE angarium_internal.sources TO backup;


--
-- Name: FUNCTION metrics(); Type: ACL; Schema: angarium; Owner: postgres
--

GRANT ALL ON FUNCTION angarium.metrics() TO support;
GRANT ALL ON FUNCTION angarium.metrics() TO backup;


--
-- Name: FUNCTION off_event(name text, handler text); Type: ACL; Schema: angarium; Owner: postgres
--

GRANT ALL ON FUNCTION angarium.off_event(name text, handler text) TO support;
GRANT ALL ON FUNCTION angarium.off_event(name text, handler text) TO backup;


--
-- Name: FUNCTION on_event(name text, handler regproc); Type: ACL; Schema: angarium; Owner: postgres
--

GRANT ALL ON FUNCTION angarium.on_event(name text, handler regproc) TO support;
GRANT ALL ON FUNCTION angarium.on_event(name text, handler regproc) TO backup;


--
-- Name: FUNCTION openapi(); Type: ACL; Schema: angarium; Owner: postgres
--

GRANT ALL ON FUNCTION angarium.openapi() TO support;
GRANT ALL ON FUNCTION angarium.openapi() TO backup;


--
-- Name: FUNCTION pause_endpoint(id uuid); Type: ACL; Schema: angarium; Owner: postgres
--

GRANT ALL ON FUNCTION angarium.pause_endpoint(id uuid) TO support;
GRANT ALL ON FUNCTION angarium.pause_endpoint(id uuid) TO backup;


--
-- Name: TABLE endpoints; Type: ACL; Schema: angarium_internal; Owner: postgres
--

GRANT SELECT ON TABLE angarium_internal.endpoints TO backup;


--
-- Name: FUNCTION ping(endpoint uuid, payload json, force boolean); Type: ACL; Schema: angarium; Owner: postgres
--

GRANT ALL ON FUNCTION angarium.ping(endpoint uuid, payload json, force boolean) TO support;
GRANT ALL ON FUNCTION angarium.ping(endpoint uuid, payload json, force boolean) TO backup;


--
-- Name: FUNCTION ping(endpoint uuid, payload jsonb, force boolean); Type: ACL; Schema: angarium; Owner: postgres
--

GRANT ALL ON FUNCTION angarium.ping(endpoint uuid, payload jsonb, force boolean) TO support;
GRANT ALL ON FUNCTION angarium.ping(endpoint uuid, payload jsonb, force boolean) TO backup;


--
-- Name: FUNCTION ping(endpoint uuid, payload text, force boolean); Type: ACL; Schema: angarium; Owner: postgres
--

GRANT ALL ON FUNCTION angarium.ping(endpoint uuid, payload text, force boolean) TO support;
GRANT ALL ON FUNCTION angarium.ping(endpoint uuid, payload text, force boolean) TO backup;


--
-- Name: FUNCTION preview(delivery uuid, at timestamp with time zone, OUT url text, OUT headers jsonb, OUT body text); Type: ACL; Schema: angarium; Owner: postgres
--

GRANT ALL ON FUNCTION angarium.preview(delivery uuid, at timestamp with time zone, OUT url text, OUT headers jsonb, OUT body text) TO support;
GRANT ALL ON FUNCTION angarium.preview(delivery uuid, at timestamp with time zone, OUT url text, OUT headers jsonb, OUT body text) TO backup;


--
-- Name: FUNCTION prune(older_than interval, attempts_only boolean, OUT attempts bigint, OUT deliveries bigint, OUT events bigint, OUT messages bigint); Type: ACL; Schema: angarium; Owner: postgres
--

GRANT ALL ON FUNCTION angarium.prune(older_than interval, attempts_only boolean, OUT attempts bigint, OUT deliveries bigint, OUT events bigint, OUT messages bigint) TO backup;


--
-- Name: FUNCTION receive(source text, body bytea, headers jsonb, url text, method text); Type: ACL; Schema: angarium; Owner: postgres
--

GRANT ALL ON FUNCTION angarium.receive(source text, body bytea, headers jsonb, url text, method text) TO backup;


--
-- Name: FUNCTION redeliver(delivery uuid, force boolean); Type: ACL; Schema: angarium; Owner: postgres
--

GRANT ALL ON FUNCTION angarium.redeliver(delivery uuid, force boolean) TO support;
GRANT ALL ON FUNCTION angarium.redeliver(delivery uuid, force boolean) TO backup;


--
-- Name: FUNCTION replay(endpoint uuid, since timestamp with time zone, until timestamp with time zone); Type: ACL; Schema: angarium; Owner: postgres
--

GRANT ALL ON FUNCTION angarium.replay(endpoint uuid, since timestamp with time zone, until timestamp with time zone) TO support;
GRANT ALL ON FUNCTION angarium.replay(endpoint uuid, since timestamp with time zone, until timestamp with time zone) TO backup;


--
-- Name: FUNCTION replay_message(id uuid); Type: ACL; Schema: angarium; Owner: postgres
--

GRANT ALL ON FUNCTION angarium.replay_message(id uuid) TO support;
GRANT ALL ON FUNCTION angarium.replay_message(id uuid) TO backup;


--
-- Name: FUNCTION respond(body text, content_type text, status integer, headers jsonb); Type: ACL; Schema: angarium; Owner: postgres
--

GRANT ALL ON FUNCTION angarium.respond(body text, content_type text, status integer, headers jsonb) TO support;
GRANT ALL ON FUNCTION angarium.respond(body text, content_type text, status integer, headers jsonb) TO backup;


--
-- Name: FUNCTION resume(); Type: ACL; Schema: angarium; Owner: postgres
--

GRANT ALL ON FUNCTION angarium.resume() TO backup;


--
-- Name: FUNCTION retry_later(after interval); Type: ACL; Schema: angarium; Owner: postgres
--

GRANT ALL ON FUNCTION angarium.retry_later(after interval) TO support;
GRANT ALL ON FUNCTION angarium.retry_later(after interval) TO backup;


--
-- Name: FUNCTION revoke_token(token text); Type: ACL; Schema: angarium; Owner: postgres
--

GRANT ALL ON FUNCTION angarium.revoke_token(token text) TO support;
GRANT ALL ON FUNCTION angarium.revoke_token(token text) TO backup;


--
-- Name: FUNCTION revoke_token(id uuid); Type: ACL; Schema: angarium; Owner: postgres
--

GRANT ALL ON FUNCTION angarium.revoke_token(id uuid) TO support;
GRANT ALL ON FUNCTION angarium.revoke_token(id uuid) TO backup;


--
-- Name: FUNCTION rotate_key(generate boolean); Type: ACL; Schema: angarium; Owner: postgres
--

GRANT ALL ON FUNCTION angarium.rotate_key(generate boolean) TO backup;


--
-- Name: FUNCTION rotate_secret(id uuid, secret text, grace interval); Type: ACL; Schema: angarium; Owner: postgres
--

GRANT ALL ON FUNCTION angarium.rotate_secret(id uuid, secret text, grace interval) TO support;
GRANT ALL ON FUNCTION angarium.rotate_secret(id uuid, secret text, grace interval) TO backup;


--
-- Name: FUNCTION rotate_source_secret(name text, secret text, grace interval); Type: ACL; Schema: angarium; Owner: postgres
--

GRANT ALL ON FUNCTION angarium.rotate_source_secret(name text, secret text, grace interval) TO support;
GRANT ALL ON FUNCTION angarium.rotate_source_secret(name text, secret text, grace interval) TO backup;


--
-- Name: FUNCTION route(source text, key text, handler regproc, mode text, arguments jsonb); Type: ACL; Schema: angarium; Owner: postgres
--

GRANT ALL ON FUNCTION angarium.route(source text, key text, handler regproc, mode text, arguments jsonb) TO support;
GRANT ALL ON FUNCTION angarium.route(source text, key text, handler regproc, mode text, arguments jsonb) TO backup;


--
-- Name: FUNCTION route_schema(source text, schema regnamespace, mode text, via regproc); Type: ACL; Schema: angarium; Owner: postgres
--

GRANT ALL ON FUNCTION angarium.route_schema(source text, schema regnamespace, mode text, via regproc) TO support;
GRANT ALL ON FUNCTION angarium.route_schema(source text, schema regnamespace, mode text, via regproc) TO backup;


--
-- Name: FUNCTION send(url text, event text, payload json, owner anycompatible, custom_headers jsonb, allow_private_network boolean, allowed_networks text[], secret text, signing jsonb, envelope text, retry_schedule text, retry_on text, OUT delivery_id uuid, OUT signing_secret text); Type: ACL; Schema: angarium; Owner: postgres
--

GRANT ALL ON FUNCTION angarium.send(url text, event text, payload json, owner anycompatible, custom_headers jsonb, allow_private_network boolean, allowed_networks text[], secret text, signing jsonb, envelope text, retry_schedule text, retry_on text, OUT delivery_id uuid, OUT signing_secret text) TO support;
GRANT ALL ON FUNCTION angarium.send(url text, event text, payload json, owner anycompatible, custom_headers jsonb, allow_private_network boolean, allowed_networks text[], secret text, signing jsonb, envelope text, retry_schedule text, retry_on text, OUT delivery_id uuid, OUT signing_secret text) TO backup;


--
-- Name: FUNCTION send(url text, event text, payload jsonb, owner anycompatible, custom_headers jsonb, allow_private_network boolean, allowed_networks text[], secret text, signing jsonb, envelope text, retry_schedule text, retry_on text, OUT delivery_id uuid, OUT signing_secret text); Type: ACL; Schema: angarium; Owner: postgres
--

GRANT ALL ON FUNCTION angarium.send(url text, event text, payload jsonb, owner anycompatible, custom_headers jsonb, allow_private_network boolean, allowed_networks text[], secret text, signing jsonb, envelope text, retry_schedule text, retry_on text, OUT delivery_id uuid, OUT signing_secret text) TO support;
GRANT ALL ON FUNCTION angarium.send(url text, event text, payload jsonb, owner anycompatible, custom_headers jsonb, allow_private_network boolean, allowed_networks text[], secret text, signing jsonb, envelope text, retry_schedule text, retry_on text, OUT delivery_id uuid, OUT signing_secret text) TO backup;


--
-- Name: FUNCTION send(url text, event text, payload text, owner anycompatible, custom_headers jsonb, allow_private_network boolean, allowed_networks text[], secret text, signing jsonb, envelope text, retry_schedule text, retry_on text, OUT delivery_id uuid, OUT signing_secret text); Type: ACL; Schema: angarium; Owner: postgres
--

GRANT ALL ON FUNCTION angarium.send(url text, event text, payload text, owner anycompatible, custom_headers jsonb, allow_private_network boolean, allowed_networks text[], secret text, signing jsonb, envelope text, retry_schedule text, retry_on text, OUT delivery_id uuid, OUT signing_secret text) TO support;
GRANT ALL ON FUNCTION angarium.send(url text, event text, payload text, owner anycompatible, custom_headers jsonb, allow_private_network boolean, allowed_networks text[], secret text, signing jsonb, envelope text, retry_schedule text, retry_on text, OUT delivery_id uuid, OUT signing_secret text) TO backup;


--
-- Name: FUNCTION set_url_predicate(predicate regproc); Type: ACL; Schema: angarium; Owner: postgres
--

GRANT ALL ON FUNCTION angarium.set_url_predicate(predicate regproc) TO backup;


--
-- Name: FUNCTION signed_request(source text, INOUT body bytea, INOUT headers jsonb, INOUT url text); Type: ACL; Schema: angarium; Owner: postgres
--

GRANT ALL ON FUNCTION angarium.signed_request(source text, INOUT body bytea, INOUT headers jsonb, INOUT url text) TO support;
GRANT ALL ON FUNCTION angarium.signed_request(source text, INOUT body bytea, INOUT headers jsonb, INOUT url text) TO backup;


--
-- Name: FUNCTION signing_secret(id uuid); Type: ACL; Schema: angarium; Owner: postgres
--

GRANT ALL ON FUNCTION angarium.signing_secret(id uuid) TO support;
GRANT ALL ON FUNCTION angarium.signing_secret(id uuid) TO backup;


--
-- Name: FUNCTION try_receive(source text, body bytea, headers jsonb, url text); Type: ACL; Schema: angarium; Owner: postgres
--

GRANT ALL ON FUNCTION angarium.try_receive(source text, body bytea, headers jsonb, url text) TO backup;


--
-- Name: FUNCTION undefine_event(name text); Type: ACL; Schema: angarium; Owner: postgres
--

GRANT ALL ON FUNCTION angarium.undefine_event(name text) TO support;
GRANT ALL ON FUNCTION angarium.undefine_event(name text) TO backup;


--
-- Name: FUNCTION unroute(source text, key text); Type: ACL; Schema: angarium; Owner: postgres
--

GRANT ALL ON FUNCTION angarium.unroute(source text, key text) TO support;
GRANT ALL ON FUNCTION angarium.unroute(source text, key text) TO backup;


--
-- Name: FUNCTION unwatch(relation regclass); Type: ACL; Schema: angarium; Owner: postgres
--

GRANT ALL ON FUNCTION angarium.unwatch(relation regclass) TO support;
GRANT ALL ON FUNCTION angarium.unwatch(relation regclass) TO backup;


--
-- Name: FUNCTION update_endpoint(id uuid, url text, subscribed_events text[], name text, custom_headers jsonb, allow_private_network boolean, allowed_networks text[], signing jsonb, envelope text, retry_schedule text, retry_on text, max_concurrency integer, rate_limit double precision, filter jsonpath, open_timeout interval, http_timeout interval, signer regproc, header_source regproc, client_certificate text, oauth jsonb, reset text[]); Type: ACL; Schema: angarium; Owner: postgres
--

GRANT ALL ON FUNCTION angarium.update_endpoint(id uuid, url text, subscribed_events text[], name text, custom_headers jsonb, allow_private_network boolean, allowed_networks text[], signing jsonb, envelope text, retry_schedule text, retry_on text, max_concurrency integer, rate_limit double precision, filter jsonpath, open_timeout interval, http_timeout interval, signer regproc, header_source regproc, client_certificate text, oauth jsonb, reset text[]) TO support;
GRANT ALL ON FUNCTION angarium.update_endpoint(id uuid, url text, subscribed_events text[], name text, custom_headers jsonb, allow_private_network boolean, allowed_networks text[], signing jsonb, envelope text, retry_schedule text, retry_on text, max_concurrency integer, rate_limit double precision, filter jsonpath, open_timeout interval, http_timeout interval, signer regproc, header_source regproc, client_certificate text, oauth jsonb, reset text[]) TO backup;


--
-- Name: FUNCTION update_source(name text, options jsonb); Type: ACL; Schema: angarium; Owner: postgres
--

GRANT ALL ON FUNCTION angarium.update_source(name text, options jsonb) TO support;
GRANT ALL ON FUNCTION angarium.update_source(name text, options jsonb) TO backup;


--
-- Name: FUNCTION verify_endpoint(id uuid); Type: ACL; Schema: angarium; Owner: postgres
--

GRANT ALL ON FUNCTION angarium.verify_endpoint(id uuid) TO support;
GRANT ALL ON FUNCTION angarium.verify_endpoint(id uuid) TO backup;


--
-- Name: PROCEDURE wait_for(IN delivery uuid, IN timeout interval, IN first_attempt boolean, INOUT state text, INOUT response_code integer, INOUT response_body text, INOUT error text); Type: ACL; Schema: angarium; Owner: postgres
--

GRANT ALL ON PROCEDURE angarium.wait_for(IN delivery uuid, IN timeout interval, IN first_attempt boolean, INOUT state text, INOUT response_code integer, INOUT response_body text, INOUT error text) TO support;
GRANT ALL ON PROCEDURE angarium.wait_for(IN delivery uuid, IN timeout interval, IN first_attempt boolean, INOUT state text, INOUT response_code integer, INOUT response_body text, INOUT error text) TO backup;


--
-- Name: FUNCTION watch(relation regclass, events text, columns text[], owner_column text, ordering_column text); Type: ACL; Schema: angarium; Owner: postgres
--

GRANT ALL ON FUNCTION angarium.watch(relation regclass, events text, columns text[], owner_column text, ordering_column text) TO support;
GRANT ALL ON FUNCTION angarium.watch(relation regclass, events text, columns text[], owner_column text, ordering_column text) TO backup;


--
-- Name: TABLE tokens; Type: ACL; Schema: angarium_internal; Owner: postgres
--

GRANT SELECT ON TABLE angarium_internal.tokens TO backup;


--
-- Name: TABLE finished; Type: ACL; Schema: angarium_internal; Owner: postgres
--

GRANT SELECT ON TABLE angarium_internal.finished TO backup;


--
-- Name: TABLE deliveries; Type: ACL; Schema: angarium; Owner: postgres
--

GRANT SELECT ON TABLE angarium.deliveries TO support;
GRANT SELECT ON TABLE angarium.deliveries TO backup;


--
-- Name: TABLE attempts; Type: ACL; Schema: angarium_internal; Owner: postgres
--

GRANT SELECT ON TABLE angarium_internal.attempts TO backup;


--
-- Name: TABLE delivery_attempts; Type: ACL; Schema: angarium; Owner: postgres
--

GRANT SELECT ON TABLE angarium.delivery_attempts TO support;
GRANT SELECT ON TABLE angarium.delivery_attempts TO backup;


--
-- Name: TABLE event_types; Type: ACL; Schema: angarium_internal; Owner: postgres
--

GRANT SELECT ON TABLE angarium_internal.event_types TO backup;


--
-- Name: TABLE event_types; Type: ACL; Schema: angarium; Owner: postgres
--

GRANT SELECT ON TABLE angarium.event_types TO support;
GRANT SELECT ON TABLE angarium.event_types TO backup;


--
-- Name: TABLE routes; Type: ACL; Schema: angarium_internal; Owner: postgres
--

GRANT SELECT ON TABLE angarium_internal.routes TO backup;


--
-- Name: TABLE inbox; Type: ACL; Schema: angarium_internal; Owner: postgres
--

GRANT SELECT ON TABLE angarium_internal.inbox TO backup;


--
-- Name: FUNCTION may_open_private_network(); Type: ACL; Schema: angarium_internal; Owner: postgres
--

GRANT ALL ON FUNCTION angarium_internal.may_open_private_network() TO backup;


--
-- Name: TABLE callback_runs; Type: ACL; Schema: angarium_internal; Owner: postgres
--

GRANT SELECT ON TABLE angarium_internal.callback_runs TO backup;


--
-- Name: TABLE callback_failures; Type: ACL; Schema: angarium; Owner: postgres
--

GRANT SELECT ON TABLE angarium.callback_failures TO support;
GRANT SELECT ON TABLE angarium.callback_failures TO backup;


--
-- Name: TABLE callbacks; Type: ACL; Schema: angarium_internal; Owner: postgres
--

GRANT SELECT ON TABLE angarium_internal.callbacks TO backup;


--
-- Name: TABLE callbacks; Type: ACL; Schema: angarium; Owner: postgres
--

GRANT SELECT ON TABLE angarium.callbacks TO support;
GRANT SELECT ON TABLE angarium.callbacks TO backup;


--
-- Name: TABLE endpoints; Type: ACL; Schema: angarium; Owner: postgres
--

GRANT SELECT ON TABLE angarium.endpoints TO support;
GRANT SELECT ON TABLE angarium.endpoints TO backup;


--
-- Name: TABLE endpoint_stats; Type: ACL; Schema: angarium; Owner: postgres
--

GRANT SELECT ON TABLE angarium.endpoint_stats TO support;
GRANT SELECT ON TABLE angarium.endpoint_stats TO backup;


--
-- Name: TABLE events; Type: ACL; Schema: angarium_internal; Owner: postgres
--

GRANT SELECT ON TABLE angarium_internal.events TO backup;


--
-- Name: TABLE events; Type: ACL; Schema: angarium; Owner: postgres
--

GRANT SELECT ON TABLE angarium.events TO support;
GRANT SELECT ON TABLE angarium.events TO backup;


--
-- Name: TABLE inbox_queue; Type: ACL; Schema: angarium_internal; Owner: postgres
--

GRANT SELECT ON TABLE angarium_internal.inbox_queue TO backup;


--
-- Name: TABLE inbox; Type: ACL; Schema: angarium; Owner: postgres
--

GRANT SELECT ON TABLE angarium.inbox TO support;
GRANT SELECT ON TABLE angarium.inbox TO backup;


--
-- Name: TABLE rejections; Type: ACL; Schema: angarium; Owner: postgres
--

GRANT SELECT ON TABLE angarium.rejections TO support;
GRANT SELECT ON TABLE angarium.rejections TO backup;


--
-- Name: TABLE routes; Type: ACL; Schema: angarium; Owner: postgres
--

GRANT SELECT ON TABLE angarium.routes TO support;
GRANT SELECT ON TABLE angarium.routes TO backup;


--
-- Name: TABLE sources; Type: ACL; Schema: angarium; Owner: postgres
--

GRANT SELECT ON TABLE angarium.sources TO support;
GRANT SELECT ON TABLE angarium.sources TO backup;


--
-- Name: TABLE tokens; Type: ACL; Schema: angarium; Owner: postgres
--

GRANT SELECT ON TABLE angarium.tokens TO support;
GRANT SELECT ON TABLE angarium.tokens TO backup;


--
-- Name: TABLE copied_from; Type: ACL; Schema: angarium_internal; Owner: postgres
--

GRANT SELECT ON TABLE angarium_internal.copied_from TO backup;


--
-- Name: TABLE idempotency_keys; Type: ACL; Schema: angarium_internal; Owner: postgres
--

GRANT SELECT ON TABLE angarium_internal.idempotency_keys TO backup;


--
-- Name: TABLE missed; Type: ACL; Schema: angarium_internal; Owner: postgres
--

GRANT SELECT ON TABLE angarium_internal.missed TO backup;


--
-- Name: TABLE url_predicate; Type: ACL; Schema: angarium_internal; Owner: postgres
--

GRANT SELECT ON TABLE angarium_internal.url_predicate TO backup;


--
-- Name: TABLE open_deliveries; Type: ACL; Schema: public; Owner: postgres
--

GRANT SELECT ON TABLE public.open_deliveries TO backup;


--
-- Name: TABLE orders; Type: ACL; Schema: public; Owner: postgres
--

GRANT ALL ON TABLE public.orders TO shop;
GRANT SELECT ON TABLE public.orders TO backup;


--
-- Name: TABLE tokens; Type: ACL; Schema: public; Owner: postgres
--

GRANT SELECT ON TABLE public.tokens TO backup;


--
-- PostgreSQL database dump complete
--

\unrestrict 8nJCLZCwOP0J099OMeVTlXcPaFhJNQqFTiYoxGcBsDyjEqBq8PUJFGs4zKidNox

