# Paste this into "Create an app" at api.slack.com/apps. See docs/setup.md.
_metadata:
  major_version: 1
display_information:
  name: Sayso
  description: Asks a person before anything irreversible happens.
features:
  bot_user:
    display_name: sayso
    always_online: true
  app_home:
    home_tab_enabled: true
    messages_tab_enabled: true
    messages_tab_read_only_enabled: false
  slash_commands:
  - command: /sayso
    description: See what waits for you, say that you are away, or change the rules
    usage_hint: pending | away 3d @carol | rules | set timeout 30m | help
    should_escape: true
oauth_config:
  scopes:
    bot:
    - app_mentions:read
    - channels:history
    - channels:read
    - chat:write
    - commands
    - files:write
    - groups:history
    - groups:read
    - im:history
    - im:read
    - im:write
    - mpim:history
    - mpim:read
    - reactions:read
    - reactions:write
    - usergroups:read
    - users:read
    - users:read.email
settings:
  socket_mode_enabled: true
  interactivity:
    is_enabled: true
  event_subscriptions:
    bot_events:
    - app_home_opened
    - app_mention
    - channel_archive
    - channel_created
    - channel_deleted
    - channel_left
    - channel_rename
    - group_archive
    - group_deleted
    - group_left
    - group_rename
    - member_joined_channel
    - message.channels
    - message.groups
    - message.im
    - message.mpim
    - reaction_added
    - reaction_removed
    - team_join
    - user_change
