-- Names are bytes, since a key may hold NUL and must sort the same in every locale.
CREATE TABLE sandplug_version (version integer NOT NULL);
INSERT INTO sandplug_version VALUES (1);

CREATE TABLE sandplug_entries (
    space bytea, key bytea, value bytea NOT NULL, PRIMARY KEY (space, key)
);

-- Running totals, so that checking a quota never reads a whole space.
CREATE TABLE sandplug_spaces (
    space bytea PRIMARY KEY, keys bigint NOT NULL, bytes bigint NOT NULL
);

-- One statement makes a whole write, so a host that hangs or is killed holds no lock.
CREATE FUNCTION sandplug_write(
    the_space bytea, the_key bytea, new_value bytea,
    is_conditional boolean, expected bytea, max_keys bigint, max_bytes bigint
) RETURNS text LANGUAGE plpgsql SET lock_timeout = '5s' AS $$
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
