"""Telling the user which frames a result does not use."""

from engine.afm.stack import Stack

_MOST_REASONS = 3


def left_out_notes(stack: Stack) -> tuple[str, ...]:
    """One sentence with the count and the commonest reasons, or none if every frame is used."""
    if (usable := stack.usable).all():
        return ()
    reasons = list(stack.frame_counts["left_out"].items())[:_MOST_REASONS]
    why = "; ".join(f"{reason}: {count:,}" for reason, count in reasons)
    return (f"Left out: {(~usable).sum():,} of {len(stack):,} frames ({why}).",)
