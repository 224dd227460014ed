"""The three things that the host asks a person: to approve a call, to trust a change, and a plugin's own question."""

from collections.abc import Callable

from hookhost import Context, View
from hookhost.events import Allow, Deny, PermissionRequest, TrustRequest, UserQuestion

from .activity import Activity
from .cards import Card
from .dialogs import Dialog, Dialogs
from .views import EXIT_PLAN, approval_views

REFUSED = Deny("The user refused it.")
MANY_LINES = 12
YES, NO = ("y", "yes"), ("n", "no")


class Questions:
    """What is asked about goes to the scrollback in full, so that no length is too much to show."""

    def __init__(self, ctx: Context, dialogs: Dialogs, activity: Activity, abort: Callable[[], object]) -> None:
        self._ctx, self._dialogs, self._abort = ctx, dialogs, abort
        self._activity, self._transcript = activity, activity.transcript

    async def approve(self, request: PermissionRequest) -> Allow | Deny:
        asker = f", for the subagent {request.subagent}" if request.subagent else ""
        reason = request.reason.replace(f" {self._ctx.cwd}/", " ./")
        card = Card(request.tool, View(f"needs approval{asker}. {reason}"), "warning", "?")
        self._activity.shown_already.add(request.call_id)
        views, rules = await approval_views(request, self._ctx), ", ".join(request.rules)
        answers: dict[tuple[str, str], Allow | Deny] = {("Yes", ""): Allow("Approved at the terminal.")}
        if rules:
            answers["Yes, for this session", rules] = Allow("Approved for this session.", remember="session")
            answers["Yes, always here", rules] = Allow("Approved for this project.", remember="always")
        answers["No", ""] = REFUSED
        if len(rules) > self._transcript.painter.width - 32:  # too long to be read beside its option
            views.append(View(body=f"To remember it allows: {rules}"))
        lines = sum(view.body.count("\n") + 1 for view in views if view.body)
        above = f" All {lines:,} lines are above." if lines > MANY_LINES else ""
        question = "Go ahead with this plan?" if request.tool == EXIT_PLAN else f"Allow this {request.tool} call?"
        dialog = Dialog(question + above, list(answers), "or say what to do instead")
        match await self._dialogs.ask(dialog, lambda: self._transcript.in_full(card, *views)):
            case [number, *_]:
                return list(answers.values())[number]
            case str(words) if words.casefold() in YES:
                return answers["Yes", ""]
            case str(words):
                return REFUSED if words.casefold() in NO else Deny(f"The user refused it, and said: {words}")
        self._abort()
        return REFUSED

    async def trust(self, request: TrustRequest) -> bool:
        card = Card("The project has changed.", View(body=request.review, format="diff"), "warning", "?")
        dialog = Dialog("Trust these changes?", [("No", "go on as before"), ("Yes", "load them")])
        reply = await self._dialogs.ask(dialog, lambda: self._transcript.in_full(card))
        return reply == [1] or (isinstance(reply, str) and reply.casefold() in YES)

    async def answer(self, question: UserQuestion, ctx: Context) -> str | None:
        descriptions = [*question.descriptions, *[""] * len(question.options)]
        options = list(zip(question.options, descriptions, strict=False))
        listing = [f"{number}. {label}  {text}".rstrip() for number, (label, text) in enumerate(options, 1)]
        fits = all(len(line) < self._transcript.painter.width * 2 // 3 for line in listing)
        view = View(question.question, "" if fits else "\n".join(listing))
        card = Card(f"{question.header or question.plugin}:", view, "accent", "?")
        typing = "or type your own" if options else ""
        dialog = Dialog("Your answer", options, typing, question.multiple)
        reply = await self._dialogs.ask(dialog, lambda: self._transcript.in_full(card))
        text = ", ".join(question.options[number] for number in reply) if isinstance(reply, list) else reply
        self._transcript.note(f"You answered: {text}" if text else "You gave no answer.", "muted")
        return text
