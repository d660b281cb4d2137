"""Every phrase that means something. A reply is compared with these whole; nothing else is a yes."""

YES = """
    yes, y, yep, yeah, yup, approve, approved, i approve, allow, allowed, confirm, confirmed, go ahead,
    proceed, lgtm, sí, oui, ja, sim, да, はい, 承認, 同意, 允許, 允许, 批准, 승인,
    :white_check_mark:, :heavy_check_mark:, ✅, ✔
"""
NO = """
    no, n, nope, nah, deny, denied, reject, rejected, decline, declined, cancel, abort, not approved,
    don't, dont, do not, don't go ahead, do not go ahead, don't approve, do not approve, i don't approve,
    i do not approve, don't do it, do not do it, don't proceed, do not proceed, don't allow, do not allow,
    nein, non, não, nee, нет, いいえ, 拒否, 拒絕, 拒绝, 不同意, 거부,
    :x:, :-1:, :thumbsdown:, :no_entry:, :no_entry_sign:, ❌, 👎, ⛔, 🚫
"""
# These often mean only "understood".
ACKNOWLEDGEMENTS = """
    ok, okay, k, kk, sure, fine, alright, sounds good, looks good, do it, go for it, ship it, si, 好, 好的,
    please approve, please allow, please confirm, pls approve, pls allow, pls confirm,
    :+1:, :thumbsup:, :ok:, :ok_hand:, 👍, 👌, +1
"""
POLITE = """
    please, pls, thanks, thank you, thx, thanks all, thank you all, thx all, gracias, por favor, merci, danke, bitte
"""

CONTROLS = ("pause", "resume", "status")
STOPS = ("stop", "stop it", "stop that", "stop now", "stop all", "stop everything")

REACTIONS = {"white_check_mark": "yes", "x": "no", "-1": "no", "thumbsdown": "no"}
