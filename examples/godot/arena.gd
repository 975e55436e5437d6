# A match server. It hosts duels, which luck decides.
extends "res://server.gd"

const PLAY_SECONDS := 1.0


func _ready() -> void:
	randomize()
	open("TransitService")


# A real arena loads its map here. After a restart it also hears of the matches that it had.
func on_match(roster: Dictionary) -> void:
	match roster.state:
		"MATCH_STATE_RUNNING":
			later("_finish", [roster.id])
		"MATCH_STATE_ENDED", "MATCH_STATE_ABORTED":
			later("_release", [roster.id])


func on_assembled(assembled: Dictionary) -> void:
	if assembled.missing.empty():
		later("_start", [assembled.matchId])
	else:
		later("_abort", [assembled.matchId, "a duel needs both players"])


func on_matchOver(over: Dictionary) -> void:
	if over.slotHeld:
		later("_release", [over.matchId])


func on_moveFailed(failure: Dictionary) -> void:
	for id in failure.playerIds:
		if players.has(id):
			players[id].kick()


func _start(match_id: String) -> void:
	var reply: Dictionary = yield(muster.request("StartMatch", {"matchId": match_id}), "completed")
	if reply.has("code"):
		return
	for player in _seated(match_id):
		player.send("started")
	get_tree().create_timer(PLAY_SECONDS).connect("timeout", self, "later", ["_finish", [match_id]])


func _finish(match_id: String) -> void:
	var seated := _seated(match_id)
	if seated.empty():
		later("_abort", [match_id, "everyone has left"])
		return
	var winner: String = seated[randi() % seated.size()].id
	for player in seated:
		player.send("winner " + winner)
	var ending := {"matchId": match_id, "sendHome": true, "release": true, "result": {"winner": winner}}
	yield(muster.request("EndMatch", ending), "completed")


func _abort(match_id: String, why: String) -> void:
	yield(muster.request("AbortMatch", {"matchId": match_id, "detail": why, "release": true}), "completed")


func _release(match_id: String) -> void:
	yield(muster.request("ReleaseMatch", {"matchId": match_id}), "completed")


func _seated(match_id: String) -> Array:
	var seated := []
	for player in players.values():
		if player.match_id == match_id:
			seated.append(player)
	return seated
