"""What to call a stack's frames in sentences."""

from engine.afm.stack import Stack


def frame_noun(stack: Stack) -> str:
    """What its images are called, so that "frame" never means both a crop and the frame that it was cut from."""
    return "frame" if stack.particles is None else "crop"


def frame_name(stack: Stack, frame: int) -> str:
    """Such as "Frame 3", or "Crop 40 (particle 1, movie frame 2)"."""
    columns = {"particle": stack.particles, "movie frame": stack.movie_frames}
    known = ", ".join(f"{name} {column[frame]}" for name, column in columns.items() if column is not None)
    return f"{frame_noun(stack).capitalize()} {frame}" + (f" ({known})" if known else "")
