"""Every threshold of the tip's diagnosis, with its reason."""

SURVEYED_FRAMES = 64  # of a stretch: enough angles for a rotating molecule to look round on average
SURVEYED_PIXELS = 2**18  # in all, so that large frames cost no more than small ones
FEWEST_FRAMES = 12  # with fewer, chance leaves a rotating molecule a favourite direction
SMALLEST_SIDE = 8  # pixels, as for registration
WIDEST_RADIUS = 10.0  # pixels; wider particles are averaged down to this
TILT = 0.05  # of the top, between opposite edges and beyond their roughness; more would pass for a leaning tip
LEAST_CONTRAST = 7.0  # top over smoothed noise; pure noise reaches 4
NOISE_MARGIN = 1.5  # smoothed noise of a difference; less than this proves nothing against a tip
MODEL_ERROR = 0.015  # of the top: what interpolation and whole-pixel offsets cost even the true tip

LIKE_PAIRS = 0.1  # of all pairs of frames: the most alike are of one state, unless there are over ten states
LEAST_TURN = 30.0  # degrees; a molecule that only wobbles keeps its own gentle flank on one side
TURNING_GAIN = 1.5  # squared difference of two frames as they lie, over that once turned; equal angles give 1
TURNED_SHARE = 0.15  # of the like pairs; states at rest give 0, wobbling ones 0.06, and rotation over 0.2
TURNED_SHARE_OF_GUESS = 0.05  # for an apex: its leftovers hold some poses, and MODEL_GAIN rules out a wobble later

FURTHEST_APEX = 18  # surveyed pixels, about a particle's diameter
APEX_DEPTHS = (0.0, 0.05, 0.1, 0.17, 0.25, 0.35, 0.5)  # of the top; a shorter apex leaves too faint an image
APEX_LOSS_RATIO = 0.2  # loss at the apex over that in other directions; double tips give 0.1, round ones 0.35 or more
DEEP_APEX = 0.4  # of the top; a deeper apex needs half that ratio, since a lopsided molecule's flank nearly meets it
LEAST_VARIATION = 0.7  # between frames, over the mean's departure from roundness; a molecule at rest gives under 0.5
OWN_COPY_GAIN = 1.6  # loss with copies sought in another frame, over that in their own; real parts give under 1.4
MODEL_GAIN = 0.88  # misfit of one rotating template with the fault, over that without; sound tips give 0.98 or more
LIKE_PARTS_RATIO = 0.05  # a loss ratio under this, from an apex under LIKE_PARTS_DEPTH of the top, is worth a warning
LIKE_PARTS_DEPTH = 0.36
SATELLITE = 0.1  # of the top: a separate bump of this height beside a rotating molecule is worth a warning too
TALLEST_SATELLITE = 0.3  # of the top; superposing a molecule of separate lobes leaves taller ones

PARACHUTE_STEEPNESS = 0.82  # steepest fall one way over that the other ways; a molecule at all angles gives over 0.92
PARACHUTE_SPREAD = 0.52  # of that fall between lines, over the other ways'; a gentle flank gives 0.56 or more
SKIRT_SLOPE = 0.8  # of the parachuting slope, so that noise on the tip's own ramp stays buried

SHORTEST_STRETCH = 15  # movie frames
MOST_CHANGES = 6  # what switches back and forth more often than this is the molecule
STEP_COMPONENTS = 12  # of the Fourier amplitudes; a change of tip is among the largest effects on them
STEP_SHARE = 0.45  # of the variance along the best direction that a step explains; switching states give under 0.3
ABRUPT_SHARE = 0.6  # of a step that is made within ABRUPT_FRAMES on either side; a ramp makes under 0.3
ABRUPT_FRAMES = 5
CLEAR_JUMP = 4.0  # of the volume at a step, over the RMS of its jumps nearby; a drift gives less, a blunter tip over 5
NEARBY_FRAMES = 60  # on either side of a step: about twenty independent jumps to compare it with
DILATION_SHARE = 0.9  # of the difference between two means that dilating one explains; hinge motions give under 0.8
LEAST_GROWTH = 1.08  # of the volume; a smaller change is within what thermal motion and sampling give
SAME_TOP = 0.15  # no tip changes a molecule's greatest height, and smoothing by less than this share
REFUTING_LOSS = 2.5  # times the loss in the stretch that has an apex, for another stretch to be without it
NOWHERE_LOWER = 0.2  # of the squared difference between two means, the most in which the blunter one may be lower

OPENING_NOISE = 2.0  # standard deviations: opening lowers a noisy image by about this much, even with the true tip
OPENING_OUTLIER = 4.0  # standard deviations more; a spike counts no further, or it would ask for a needle
BLUNTNESS_REWARD = 0.3  # for each e-fold of the tip's bulk; simulated tips then come out near their true radius
SAMPLING_ERROR = 0.1  # of a pixel's width: what the true tip loses by being placed at whole pixels only
FLANK_ERROR = 0.25  # pixels sideways, for the same reason
