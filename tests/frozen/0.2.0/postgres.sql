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
CREATE FUNCTION public.sandplug_write(the_space bytea, the_key bytea, new_value bytea, is_conditional boolean, expected bytea, max_keys bigint, max_bytes bigint) RETURNS text
    LANGUAGE plpgsql
    SET lock_timeout TO '5s'
    AS $$
DECLARE
    used sandplug_spaces;
    old_value bytea;
    new_keys bigint;
    new_bytes bigint;
    outcome text := 'done';
BEGIN
    IF current_setting('synchronous_commit') = 'off' THEN
        PERFORM set_config('synchronous_commit', 'on', true);
    END IF;
    -- The space's row is the lock on all of its keys.
    INSERT INTO sandplug_spaces AS spaces VALUES (the_space, 0, 0)
        ON CONFLICT (space) DO UPDATE SET keys = spaces.keys RETURNING * INTO used;
    SELECT value INTO old_value FROM sandplug_entries WHERE space = the_space AND key = the_key;
    new_keys := used.keys - (old_value IS NOT NULL)::int + (new_value IS NOT NULL)::int;
    new_bytes := used.bytes - coalesce(length(the_key) + length(old_value), 0)
        + coalesce(length(the_key) + length(new_value), 0);
    IF is_conditional AND old_value IS DISTINCT FROM expected THEN
        outcome := 'mismatch';
    ELSIF new_keys > greatest(max_keys, used.keys) OR new_bytes > greatest(max_bytes, used.bytes) THEN
        outcome := 'over quota';
    ELSE
        IF new_value IS NULL THEN
            DELETE FROM sandplug_entries WHERE space = the_space AND key = the_key;
        ELSE
            INSERT INTO sandplug_entries VALUES (the_space, the_key, new_value)
                ON CONFLICT (space, key) DO UPDATE SET value = new_value;
        END IF;
        UPDATE sandplug_spaces SET keys = new_keys, bytes = new_bytes WHERE space = the_space;
    END IF;
    DELETE FROM sandplug_spaces WHERE space = the_space AND keys = 0;
    RETURN outcome;
END
$$;
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE public.sandplug_entries (
    space bytea NOT NULL,
    key bytea NOT NULL,
    value bytea NOT NULL
);
CREATE TABLE public.sandplug_spaces (
    space bytea NOT NULL,
    keys bigint NOT NULL,
    bytes bigint NOT NULL
);
CREATE TABLE public.sandplug_version (
    version integer NOT NULL
);
INSERT INTO public.sandplug_entries VALUES ('\x5b227374617465222c2270726f6265222c2264656661756c74225d', '\x73746f726564', '\x76616c7565');
INSERT INTO public.sandplug_spaces VALUES ('\x5b227374617465222c2270726f6265222c2264656661756c74225d', 1, 11);
INSERT INTO public.sandplug_version VALUES (1);
ALTER TABLE ONLY public.sandplug_entries
    ADD CONSTRAINT sandplug_entries_pkey PRIMARY KEY (space, key);
ALTER TABLE ONLY public.sandplug_spaces
    ADD CONSTRAINT sandplug_spaces_pkey PRIMARY KEY (space);
