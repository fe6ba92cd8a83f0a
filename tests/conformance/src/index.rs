//! Every case, with what it needs.

use futures::{FutureExt, future::LocalBoxFuture};
use sandplug_sandbox::feature::{
    DESKTOP, DESKTOP_STREAM, FILES, FILES_USER, FILES_WATCH, INTERPRETER, LIFECYCLE,
    LIFECYCLE_IDLE, LIFECYCLE_RETENTION, LIFECYCLE_WAKE, PORTS, PROCESSES, PROCESSES_REPLAY,
    PROCESSES_USER, SANDBOX_NETWORK, SANDBOX_RELABEL, SANDBOX_UPDATE_ENV, SEPARATE_USERS, SESSIONS,
    SHARING, SHARING_PORTS, SHARING_REVOKE, SNAPSHOTS, SNAPSHOTS_MEMORY, TELEMETRY, TEMPLATES,
    TEMPLATES_NESTED, TEMPLATES_READY, TERMINALS, VOLUMES, VOLUMES_FILES,
};

use crate::{
    cases,
    trial::{NO_STAND_IN, PYTHON3, SLOW, Trial},
};

#[doc(hidden)]
#[macro_export]
macro_rules! with_cases {
    ($($expand:tt)+) => {
        $($expand)+! {
            lifecycle [] {
                a_new_sandbox_describes_itself,
                list_matches_all_labels_exactly,
                simultaneous_creates_give_separate_sandboxes [FILES],
                a_sandbox_outlives_its_handle [PROCESSES],
                an_unknown_or_malformed_id_is_not_found,
                a_refused_create_leaves_nothing,
                a_size_is_honoured_or_refused,
                a_ceiling_is_kept_or_refused,
                a_lifetime_can_grow_and_shrink,
                a_sandbox_ends_at_its_lifetime,
                a_sandbox_destroyed_elsewhere_is_gone,
                destroy_ends_a_wait_for_a_process [PROCESSES],
            }
            commands [PROCESSES] {
                a_failing_command_is_a_result,
                an_exit_code_is_not_mistaken_for_a_signal,
                arguments_arrive_exactly,
                variables_arrive_exactly_and_over_the_sandboxs_own,
                commands_start_at_home_or_where_they_are_told,
                a_missing_working_folder_runs_nothing,
                a_missing_program_exits_with_127,
                a_program_is_found_on_the_commands_path,
                only_a_login_shell_reads_the_profile,
                a_working_folder_that_cannot_be_entered_is_named,
                a_long_script_runs_and_an_impossible_one_is_refused,
                simultaneous_commands_keep_their_own_output,
                a_background_child_neither_delays_the_result_nor_dies,
            }
            streams [PROCESSES] {
                a_character_split_between_writes_stays_whole,
                every_byte_value_survives_both_outputs,
                stdin_has_ended_unless_it_is_asked_for,
                input_larger_than_any_pipe_flows_while_output_does,
                a_program_may_stop_reading_early,
                an_open_stdin_holds_a_conversation_until_it_is_closed,
                an_ended_process_repeats_its_end_and_takes_no_input,
                closing_its_output_does_not_end_a_process,
                the_streams_can_be_opened_by_name [SESSIONS, TERMINALS],
                a_blocked_write_holds_up_nothing_else,
                a_slow_reader_loses_nothing,
                a_process_that_nobody_reads_still_finishes,
                a_flood_of_32_mib_is_counted_and_dropped,
                a_flood_of_1_gib_is_counted_and_dropped [SLOW],
            }
            stopping [PROCESSES] {
                a_timeout_keeps_the_output_so_far,
                a_timeout_that_is_not_reached_changes_nothing,
                a_timeout_kills_children_that_ignore_signals,
                a_timeout_holds_after_a_detach,
                a_kill_ends_the_whole_tree_and_nothing_else,
                a_kill_reaches_children_in_their_own_process_groups,
                a_kill_by_id_needs_no_connection,
                stopping_what_is_not_running_succeeds_and_harms_nothing,
                each_signal_arrives_as_itself,
                a_command_that_stops_itself_is_killed_at_its_timeout,
                a_signal_reaches_the_children,
                a_broken_pipe_ends_a_writer_quietly,
            }
            attaching [PROCESSES] {
                list_shows_what_runs_and_nothing_else,
                an_unknown_process_is_not_found,
                stdin_stays_open_through_many_detaches,
                another_handle_can_take_a_process_over,
                a_detached_process_can_write_without_end,
                background_work_survives_2_seconds_alone,
                background_work_survives_130_seconds_alone [SLOW],
            }
            sessions [SESSIONS] {
                commands_share_a_folder_variables_and_functions,
                each_command_has_its_own_output_and_status,
                commands_wait_their_turn,
                no_command_runs_in_another_folder_than_the_sessions,
                a_timeout_ends_a_command,
                closing_ends_the_session_and_its_command_alone,
                settings_that_a_session_cannot_honour_are_refused,
                any_handle_finds_it_after_a_pause [LIFECYCLE],
            }
            replays [PROCESSES_REPLAY] {
                output_is_read_again_until_it_is_forgotten,
                forgetting_a_running_process_kills_it,
            }
            terminals [TERMINALS] {
                a_terminal_has_its_size_and_carries_both_outputs,
                output_just_before_the_exit_is_not_lost,
                input_is_echoed_and_ends_with_ctrl_d,
                ctrl_c_interrupts,
                a_resize_is_announced,
                a_raw_terminal_passes_every_byte_from_the_start,
                a_terminal_is_listed_and_can_be_reattached,
                killing_a_shell_ends_its_jobs,
            }
            contents [FILES] {
                every_byte_value_survives [PROCESSES],
                an_empty_file_is_not_a_missing_one,
                a_write_makes_parents_and_replaces_all_but_the_mode,
                a_read_past_its_bound_is_refused,
                a_folder_is_not_a_file_nor_a_file_a_folder,
                a_large_file_streams_both_ways,
                a_failing_source_fails_the_write_and_leaves_the_old_content,
                a_write_keeps_every_name_of_the_file [PROCESSES],
                a_reader_sees_the_old_file_or_the_new,
                many_files_are_written_in_order_with_a_result_each,
                awkward_names_stay_text,
                a_fifo_holds_up_nothing_else [PROCESSES],
            }
            entries [FILES] {
                stat_and_list_describe_every_kind_alike [PROCESSES],
                an_odd_name_or_time_does_not_hide_a_folder [PROCESSES],
                a_missing_path_is_not_found_everywhere,
                a_listing_is_sorted_to_its_depth_and_enters_no_link,
                a_listing_of_too_many_is_refused [PROCESSES, SLOW],
                make_dir_makes_parents_and_accepts_only_a_folder,
                rename_makes_parents_and_replaces_a_file,
                remove_takes_a_full_folder_only_when_told_to,
                neither_the_root_nor_an_empty_path_can_be_removed,
                contents_and_modes_follow_links,
                links_are_replaced_moved_and_removed_themselves,
            }
            text [FILES] {
                text_is_found_literally_and_in_order,
                a_long_line_is_searched_whole_and_returned_cut,
                names_are_found_by_star_and_question_mark_alone,
                a_sandboxs_variables_do_not_act_on_file_calls,
                a_search_needs_a_folder_and_something_to_look_for,
                text_is_replaced_literally_with_a_result_for_each_file,
            }
            users [] {
                a_command_runs_as_its_user [PROCESSES_USER],
                files_are_used_as_a_known_user_only [FILES_USER],
                commands_can_change_what_was_written_for_them [PROCESSES, FILES],
                separate_users_have_separate_rights [SEPARATE_USERS, PROCESSES_USER, FILES_USER],
            }
            watching [FILES_WATCH] {
                every_kind_of_change_is_reported [PROCESSES],
                only_a_recursive_watch_sees_into_folders,
                a_recursive_watch_takes_in_new_folders,
                a_recursive_watch_outlasts_folders_that_come_and_go [PROCESSES],
                a_moved_folder_takes_only_its_own_paths_along [PROCESSES],
                a_link_to_a_folder_can_be_watched [PROCESSES],
                unread_changes_are_kept_or_reported_as_lost [PROCESSES],
                a_missing_folder_cannot_be_watched,
                a_watch_ends_with_its_sandbox,
            }
            copying [FILES] {
                a_tree_comes_back_with_its_modes_links_and_empty_folders [PROCESSES],
                many_small_files_arrive_without_the_excluded_ones,
                one_file_is_copied_under_a_new_name_within_the_limit,
                setuid_bits_and_fifos_stay_behind [PROCESSES],
                a_link_that_leads_out_stops_the_copy_before_it_writes,
            }
            refusals [] {
                a_setting_for_a_missing_feature_creates_nothing,
                a_call_works_exactly_if_its_feature_is_supported,
                missing_parts_of_commands_and_files_are_refused,
            }
            finding [] {
                pages_hold_every_match_once_and_oldest_first,
                a_search_tells_states_apart [LIFECYCLE],
                labels_are_replaced_as_a_whole [SANDBOX_RELABEL],
            }
            variables [SANDBOX_UPDATE_ENV, PROCESSES] {
                changes_reach_later_commands_of_every_handle,
                changes_survive_a_rest [LIFECYCLE],
            }
            resting [LIFECYCLE, PROCESSES] {
                files_survive_three_pauses,
                a_process_keeps_its_memory_and_stdin_through_pauses,
                a_paused_process_does_no_work,
                a_stop_ends_processes_and_keeps_files_and_variables,
                a_resting_sandbox_is_found_but_takes_no_work,
                a_repeated_call_changes_nothing,
                any_handle_can_resume_it_with_a_new_timeout,
                a_wait_ends_with_the_state_or_the_time,
                a_resting_sandbox_can_be_destroyed,
            }
            timers [LIFECYCLE] {
                every_timeout_pauses_it_if_asked [PROCESSES],
                a_timeout_stops_it_if_asked [PROCESSES],
                timers_change_together_or_not_at_all,
                a_retention_counts_from_each_rest [LIFECYCLE_RETENTION],
                a_short_retention_is_honoured_or_refused [LIFECYCLE_RETENTION],
                a_resting_sandbox_is_kept_until_its_max_age [LIFECYCLE_RETENTION],
                a_short_idle_time_is_honoured_or_refused [LIFECYCLE_IDLE],
                a_request_wakes_it_if_asked [LIFECYCLE_WAKE, PROCESSES],
            }
            telemetry [TELEMETRY] {
                metrics_are_recent_and_possible,
                logs_are_in_order_and_within_their_bounds,
            }
            snapshots [SNAPSHOTS, PROCESSES] {
                a_snapshot_holds_one_moment_and_outlives_its_source,
                a_snapshot_of_a_restored_sandbox_keeps_its_removals,
                a_restored_sandbox_has_its_own_settings,
                memory_is_left_out_or_refused_as_asked,
                processes_come_back_with_the_memory [SNAPSHOTS_MEMORY, NO_STAND_IN],
                snapshots_are_listed_by_prefix_and_deleted_alone,
                deleting_a_snapshot_never_breaks_a_sandbox,
                an_unknown_snapshot_creates_nothing,
                a_resting_source_is_refused [LIFECYCLE],
            }
            forks [SNAPSHOTS, PROCESSES] {
                forks_start_alike_and_then_part_ways,
                memory_is_left_out_or_refused_as_asked,
                processes_are_copied_with_the_memory [SNAPSHOTS_MEMORY, NO_STAND_IN],
                a_fork_is_destroyed_at_its_timeout,
                a_fork_of_one_that_would_pause_ends_or_pauses [LIFECYCLE],
                a_resting_fork_is_kept_until_its_max_age [LIFECYCLE_RETENTION],
                a_refused_fork_leaves_nothing,
            }
            volumes [VOLUMES] {
                volumes_are_named_once_listed_by_prefix_and_deleted_alone,
                content_outlives_a_sandbox [PROCESSES],
                a_volume_stays_mounted_through_a_rest [PROCESSES, LIFECYCLE],
                an_unknown_volume_creates_nothing,
                a_mounted_volume_is_deleted_or_left_whole [PROCESSES],
                a_snapshot_holds_nothing_of_a_volume [PROCESSES, SNAPSHOTS],
                content_is_used_with_no_sandbox [VOLUMES_FILES],
                moving_and_linking_work_or_are_unsupported [VOLUMES_FILES],
                a_sandbox_and_the_content_calls_see_the_same [VOLUMES_FILES, PROCESSES],
            }
            ports [PORTS, PROCESSES, PYTHON3] {
                listening_ports_are_listed_and_awaited,
                a_web_server_answers_at_its_url,
                only_a_public_port_answers_without_its_token,
                a_url_answers_again_after_a_pause [LIFECYCLE],
            }
            sharing [SHARING, FILES] {
                a_url_opens_one_file_one_way,
                a_url_expires_and_a_lifetime_has_bounds,
                a_private_port_answers_at_a_signed_url [SHARING_PORTS, PYTHON3],
                revoking_retires_the_urls_so_far [SHARING_PORTS, SHARING_REVOKE, PYTHON3],
            }
            git [PROCESSES] {
                odd_names_come_back_exactly_and_can_be_added,
                every_kind_of_conflict_is_one,
                a_checkout_never_takes_a_file_or_an_option,
                branches_are_listed_when_detached_or_named_like_a_tag,
                no_setting_hides_a_change,
                commits_are_made_listed_compared_and_undone,
                commits_move_between_clones_and_each_obstacle_is_typed,
                settings_and_remotes_stay_text,
            }
            interpreter [INTERPRETER, PROCESSES, PYTHON3] {
                variables_survive_an_error_and_a_timeout,
                output_comes_while_the_cell_runs_and_an_interrupt_ends_it,
                contexts_are_separate_until_restarted_or_removed,
                an_isolated_cell_sees_and_leaves_nothing,
                a_kernel_that_dies_says_that_its_state_is_lost,
                a_cell_that_ignores_the_interrupt_is_ended,
                a_flood_is_counted_and_costs_no_result,
                objects_are_shown_in_each_of_their_formats,
                a_frame_with_nan_and_a_figure_are_results,
            }
            templates [TEMPLATES, PROCESSES] {
                each_step_leaves_its_mark_until_the_template_is_deleted,
                a_failed_build_names_its_step_and_shows_its_log,
                a_copy_cannot_leave_its_context,
                variables_build_on_each_other_and_reach_later_steps_and_commands,
                commands_run_as_user_and_can_write_where_files_were_copied,
                a_template_builds_on_another_and_waits_until_it_is_ready [TEMPLATES_NESTED, TEMPLATES_READY],
                what_a_provider_cannot_build_is_refused,
            }
            desktop [DESKTOP, PROCESSES] {
                a_window_gets_what_is_typed,
                the_pointer_goes_where_it_is_sent_until_the_desktop_stops,
                a_stream_is_served_until_it_is_stopped [DESKTOP_STREAM, PORTS],
            }
            language_servers [PROCESSES] {
                pylsp_completes_and_lists_what_an_open_file_defines,
                a_projects_symbols_are_read_and_a_broken_server_is_explained,
            }
            egress [SANDBOX_NETWORK] {
                rules_are_closed_at_first_and_replaced_as_a_whole,
                rules_are_kept_exactly_or_refused,
                rules_survive_a_rest [LIFECYCLE],
                a_fork_has_its_sources_rules_and_a_restore_its_own [SNAPSHOTS],
            }
        }
    };
}

type Case = fn(&Trial) -> LocalBoxFuture<'_, ()>;

macro_rules! lookup {
    ($($group:ident $shared:tt { $($case:ident $([$($own:ident),*])?,)* })*) => {
        /// The needs and the code of `group::case`.
        pub(crate) fn find(name: &str) -> (Vec<&'static str>, Case) {
            match name {
                $($(concat!(stringify!($group), "::", stringify!($case)) => (
                    $shared.into_iter().chain([$($($own),*)?]).collect(),
                    |trial| cases::$group::$case(trial).boxed_local(),
                ),)*)*
                _ => panic!("there is no case `{name}`"),
            }
        }
    };
}

with_cases!(lookup);
