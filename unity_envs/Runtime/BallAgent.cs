using Unity.MLAgents;
using Unity.MLAgents.Actuators;
using Unity.MLAgents.Sensors;
using Unity.MLAgents.Sensors.Reflection;
using UnityEngine;

namespace MLAgentsTransfer
{
    /// <summary>A cube that tilts to keep a ball on top. <see cref="BallScenes"/> chooses its sensors.</summary>
    public class BallAgent : Agent
    {
        public const int StateSize = 8;

        const float k_DegreesPerTick = 2f;
        const float k_MaxTilt = 0.25f;  // of a quaternion component
        const int k_Frames = 9;

        public Rigidbody ball;
        public bool seesState;

        // Named as in Unity's own 3DBallHard, so that sources and models from either scene fit the other.
        [Observable("ObservableAttribute:Ball3DHardAgent.PositionDelta", k_Frames)]
        Vector3 Offset => ball.transform.position - transform.position;

        [Observable("ObservableAttribute:Ball3DHardAgent.Rotation", k_Frames)]
        Vector2 Tilt => new Vector2(transform.rotation.z, transform.rotation.x);

        Vector3 Velocity
        {
#if UNITY_6000_0_OR_NEWER
            get => ball.linearVelocity;
            set => ball.linearVelocity = value;
#else
            get => ball.velocity;
            set => ball.velocity = value;
#endif
        }

        public override void OnEpisodeBegin()
        {
            var parameters = Academy.Instance.EnvironmentParameters;
            Physics.gravity = new Vector3(0f, -parameters.GetWithDefault("gravity", 9.81f), 0f);
            var diameter = parameters.GetWithDefault("scale", 1f);
            ball.transform.localScale = new Vector3(diameter, diameter, diameter);

            transform.rotation = Quaternion.identity;
            transform.Rotate(Vector3.right, Random.Range(-10f, 10f));
            transform.Rotate(Vector3.forward, Random.Range(-10f, 10f));
            var start = new Vector3(Random.Range(-1.5f, 1.5f), 4f, Random.Range(-1.5f, 1.5f));
            ball.transform.position = transform.position + start;
            Velocity = Vector3.zero;
        }

        public override void CollectObservations(VectorSensor sensor)
        {
            if (seesState)
            {
                sensor.AddObservation(Tilt);
                sensor.AddObservation(Offset);
                sensor.AddObservation(Velocity);
            }
        }

        public override void OnActionReceived(ActionBuffers actions)
        {
            Turn(Vector3.forward, transform.rotation.z, actions.ContinuousActions[0]);
            Turn(Vector3.right, transform.rotation.x, actions.ContinuousActions[1]);

            var offset = Offset;
            var fell = offset.y < -2f || Mathf.Abs(offset.x) > 3f || Mathf.Abs(offset.z) > 3f;
            SetReward(fell ? -1f : 0.1f);
            if (fell)
            {
                EndEpisode();
            }
        }

        void Turn(Vector3 axis, float tilt, float action)
        {
            if (tilt * action <= 0f || Mathf.Abs(tilt) < k_MaxTilt)
            {
                transform.Rotate(axis, k_DegreesPerTick * Mathf.Clamp(action, -1f, 1f));
            }
        }
    }
}
